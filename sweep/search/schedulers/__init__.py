"""The schedulers that decide whether a trial is pruned, with a file for each."""
