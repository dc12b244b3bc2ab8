"""AdaMPI: Han, Wang and Yang, "Single-View View Synthesis in the Wild with Learned Adaptive
Multiplane Images", SIGGRAPH 2022, arXiv:2205.11733. Inference only.

Attributes have the names of the authors' checkpoints, so that those load strictly. Each part
takes one image, and has its planes on the batch axis.
"""
