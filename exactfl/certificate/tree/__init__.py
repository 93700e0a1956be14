"""Decoding a branch-and-bound tree, and keeping its open nodes."""
