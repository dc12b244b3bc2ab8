"""Backbones, and the weights that they can start from."""
