"""Holding and saving proofs. Nothing here has to be trusted."""
