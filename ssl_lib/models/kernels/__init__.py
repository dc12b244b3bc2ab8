"""Convolutions that are faster than torch's own on small feature maps."""
