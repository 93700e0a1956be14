"""Branch and bound on which blocks a direction drops."""
