"""Reads image files with their own bands and values, with a file for each family of formats."""
