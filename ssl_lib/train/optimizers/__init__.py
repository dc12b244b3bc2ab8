"""The optimisers, with a file for each."""
