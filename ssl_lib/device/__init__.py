"""The device that computes: its driver, memory and precision, uploads to it, and compilation."""
