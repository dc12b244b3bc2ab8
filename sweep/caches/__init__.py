"""Fills the caches through Ray Data."""
