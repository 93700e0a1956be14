"""Keeping a solve within linear constraints on mu."""
