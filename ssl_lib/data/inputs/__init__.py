"""The kinds of channel that a network can be given, with a file for each."""
