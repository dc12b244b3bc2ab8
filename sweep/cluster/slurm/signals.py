"""The signals by which SLURM says that a job is about to end."""

import signal

WARNINGS = signal.SIGUSR1, signal.SIGTERM  # of the time limit; of preemption or `scancel`


def block(*signals: signal.Signals) -> None:
    """For a new process. SLURM signals all of a job's processes, which would end before the save.

    Unlike an ignored signal, a blocked one stays so when a program installs its own handler.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
