"""What a certificate states, and how a file is read."""
