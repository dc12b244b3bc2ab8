"""A trained encoder: its file, its final evaluation, and its use away from the sweep."""
