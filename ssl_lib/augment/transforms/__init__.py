"""The transforms, with a file for each. `TRANSFORMS` in `ssl_lib/registry.py` has their order."""
