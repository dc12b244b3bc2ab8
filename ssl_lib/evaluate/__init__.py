"""Measures of an encoder's quality."""
