"""Backbones whose network comes from timm, from transformers or from the user."""
