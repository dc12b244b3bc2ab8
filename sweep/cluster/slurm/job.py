"""Runs a command on a SLURM job's nodes, has it save when the job must end, and requeues."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing

from ssl_lib.errors import some
from sweep.cluster.slurm.allocation import STOP_SECONDS, Allocation
from sweep.cluster.slurm.scontrol import SlurmError, job_id, job_state, scontrol
from sweep.cluster.slurm.signals import block

COMMAND = sys.executable, "-P", "-c", "from sweep.cli import app; app(prog_name='ssl-sweep')"
UNFINISHED = os.EX_TEMPFAIL  # the command's status once it has saved
NOT_STARTED = -signal.SIGUSR1
REQUEUE_SECONDS = STOP_SECONDS + 10  # what is kept of the job's time for that
MOST_REQUEUES = 100


def report(text: str) -> None:
    print(f"ssl-sweep: {text}", file=sys.stderr, flush=True)


def run_command(arguments: list[str], allocation: Allocation) -> int:
    driver = subprocess.Popen(
        [*COMMAND, *arguments],
        env=allocation.driver_environment(),
        preexec_fn=lambda: block(signal.SIGTERM),
    )
    while driver.poll() is None and not allocation.warning:
        time.sleep(0.2)
    if driver.poll() is not None:
        return driver.returncode
    report("The job is about to end, so the trials save.")
    driver.send_signal(signal.SIGUSR1)
    try:
        state = job_state()
    except SlurmError as error:  # which must not cut the saving short
        report(str(error))
        return driver.wait()
    while driver.poll() is None:
        if state.is_running and time.time() > state.ends_at - REQUEUE_SECONDS:
            report("There was no time to save. The trials will go on from their last checkpoints.")
            driver.kill()
            driver.wait()
            return UNFINISHED
        time.sleep(0.2)
    return driver.returncode


def requeue(warning: int, has_started: bool) -> None:
    state = job_state()
    if not state.is_running or (warning == signal.SIGTERM and not state.is_preempted):
        return report("SLURM is ending the job. The same command carries on from here.")
    if not (has_started or state.is_preempted):
        raise SlurmError("The warning came before the command could start. Give a longer --time.")
    if int(os.environ.get("SLURM_RESTART_COUNT", 0)) >= MOST_REQUEUES:
        raise SlurmError(f"The job has restarted {MOST_REQUEUES} times. Submit it again to go on.")
    report("Requeueing the job, which will carry on from here.")
    scontrol("requeue", job_id())


def run_job(arguments: list[str]) -> int:
    if not arguments or "SLURMD_NODENAME" not in os.environ:
        raise SlurmError("Usage: sbatch [OPTIONS] ssl-sweep.sbatch run SPACE [OPTIONS]")
    with closing(Allocation()) as allocation:
        report(f"Starting Ray on {some(allocation.nodes)}.")
        allocation.wait_for_nodes()
        status = NOT_STARTED if allocation.warning else run_command(arguments, allocation)
    if status in (UNFINISHED, NOT_STARTED):
        requeue(allocation.warning or signal.SIGUSR1, has_started=status == UNFINISHED)
        return UNFINISHED
    if status < 0:
        raise SlurmError(f"The command was ended by {signal.Signals(-status).name}.")
    return status


if __name__ == "__main__":
    try:
        sys.exit(run_job(sys.argv[1:]))
    except SlurmError as error:
        sys.exit(f"ssl-sweep: {error}")
