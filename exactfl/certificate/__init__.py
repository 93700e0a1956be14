"""The certificate format and its checker. It imports nothing from the rest of exactfl but the errors."""
