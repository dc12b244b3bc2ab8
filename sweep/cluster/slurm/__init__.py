"""What `ssl-sweep.sbatch` runs: `job.py` once, which starts `node.py` on each node."""
