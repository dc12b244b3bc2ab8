#!/usr/bin/env bash
# Runs an ssl-sweep command on all of a SLURM job's nodes, and requeues it until it is done.
# Options before the script's name replace those below. See docs/slurm.md.
#
#     sbatch --nodes=2 --gpus-per-node=4 ssl-sweep.sbatch run dropout --data photos
#
#SBATCH --job-name=ssl-sweep
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

if ! python3 -P -c 'import sweep'; then
  echo "ssl-sweep: $(command -v python3) lacks ssl-sweep. Activate its environment before sbatch." >&2
  exit 2
fi
exec python3 -P -m sweep.cluster.slurm.job "$@"
