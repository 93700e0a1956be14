"""Branch and bound on the semidefinite relaxation, for an ellipsoid."""
