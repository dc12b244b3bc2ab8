"""The stages that fill the caches, with a file for each."""
