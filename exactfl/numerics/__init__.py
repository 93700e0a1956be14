"""Compilation, vector instructions, ball arithmetic and rationals."""
