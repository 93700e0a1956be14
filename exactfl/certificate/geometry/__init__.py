"""One class for each kind of set."""
