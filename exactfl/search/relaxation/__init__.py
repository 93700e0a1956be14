"""Upper bounds at any size and for every convex set, by the spectral rule."""
