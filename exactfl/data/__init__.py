"""Checking and reading what users pass: arrays, labels, rows, blocks and limits."""
