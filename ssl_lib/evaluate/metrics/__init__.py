"""The metrics that a search can rank trials by, with a file for each."""
