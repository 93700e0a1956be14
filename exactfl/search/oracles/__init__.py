"""The least norm over capped weights on some blocks, in floats and in integers."""
