"""A run from start to end. `execute.py` is the place to start reading."""
