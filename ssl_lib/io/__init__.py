"""Whole files on a disk or in S3, content digests, and the model hub."""
