"""Replays searches on real learning curves: `python -m benchmarks.search --help`."""
