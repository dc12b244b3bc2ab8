"""Augmentation of whole batches on the training device, with each sample's own random draw.

Draws are made on the host with NumPy. They are therefore the same on every device (but for Random
Erasing's noise), and choosing the samples that a transform applies to never waits for a GPU.
"""
