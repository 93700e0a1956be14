"""Branch and bound on boxes of directions."""
