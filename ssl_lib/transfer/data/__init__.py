"""Annotated data sets, each read as it is distributed."""
