"""Faster steps on one GPU, through CUDA graphs and `torch.compile`."""
