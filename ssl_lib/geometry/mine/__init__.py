"""MINE: Li et al., "MINE: Towards Continuous Depth MPI with NeRF for Novel View Synthesis",
ICCV 2021, arXiv:2103.14910. Inference only.

Attributes have the names of the authors' checkpoints. The network takes one image, and has its
planes on the batch axis.
"""
