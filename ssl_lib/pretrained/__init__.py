"""Encoders that are trained already, by a sweep or by anyone else: reading, using and exporting."""
