"""Checks that the code still trains as the release did, and still opens the files that it wrote.

These tests use only the public interface: `ssl_lib.__all__`, `sweep.run_sweep`, the command line
and the stored files. So they pass on the release too, and no refactoring should need to edit them.
`make_release_files.py` made everything in `release/`.
"""
