"""Local search for large problems, on matrix products and on the Gram matrix."""
