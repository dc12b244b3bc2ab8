"""Augmentation of whole batches on the training device, with a random draw for each image.

The host draws every choice with NumPy, so the draws are the same on every device, except for Random
Erasing's noise. The device then runs the same operations on the same shapes whatever was drawn,
which lets augmentation be compiled and captured in a CUDA graph.
"""
