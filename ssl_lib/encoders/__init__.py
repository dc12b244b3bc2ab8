"""What is done with a trained encoder: its final evaluation, its timing, and `embed`."""
