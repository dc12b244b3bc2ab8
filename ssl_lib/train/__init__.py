"""Training one trial in a plain Python process."""
