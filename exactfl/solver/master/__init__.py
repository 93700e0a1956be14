"""The cuts, and minimising their maximum."""
