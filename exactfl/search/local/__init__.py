"""Heuristic searches for high directions."""
