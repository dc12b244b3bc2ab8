"""The corruptions of ImageNet-C and 3DCC, and the official archives of both."""
