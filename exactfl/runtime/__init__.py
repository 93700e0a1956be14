"""The deadline, the workers and the progress report."""
