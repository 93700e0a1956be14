"""The deadline, the workers, the progress report and the tuning constants."""
