"""What SLURM's controller knows of this job."""

import math
import os
import re
import subprocess
import time
from dataclasses import dataclass

BUSY = re.compile("timed out|Unable to contact|temporarily unavailable")
PAUSES = 1, 2, 4  # seconds, before a busy controller is asked again


class SlurmError(Exception):
    """The job cannot go on. The message says why."""


@dataclass(frozen=True)
class JobState:
    is_running: bool  # and not cancelled, timed out or requeued already
    is_preempted: bool
    ends_at: float


def scontrol(*arguments: str) -> str:
    environment = os.environ | {"SLURM_TIME_FORMAT": "%s"}
    command = "scontrol", *arguments
    for pause in (*PAUSES, None):
        ran = subprocess.run(command, env=environment, capture_output=True, text=True)
        if not (ran.returncode and BUSY.search(ran.stderr) and pause):
            break
        time.sleep(pause)
    if ran.returncode:
        raise SlurmError(f"`scontrol {' '.join(arguments)}` failed: {ran.stderr.strip()}")
    return ran.stdout


def field(name: str, text: str) -> str:
    found = re.search(rf"\b{name}=(\S*)", text)
    return found[1] if found else ""


def job_id() -> str:
    """In an array, one element's plain id also names the whole array."""
    if "SLURM_ARRAY_TASK_ID" in os.environ:
        return "{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}".format_map(os.environ)
    return os.environ["SLURM_JOB_ID"]


def job_state() -> JobState:
    text = scontrol("show", "job", job_id())
    state, preempted, end = (field(name, text) for name in ("JobState", "PreemptTime", "EndTime"))
    return JobState(
        state == "RUNNING", preempted.isdigit(), int(end) if end.isdigit() else math.inf
    )


def node_names() -> list[str]:
    return scontrol("show", "hostnames", os.environ["SLURM_JOB_NODELIST"]).split()


def node_address(name: str) -> str:
    return field("NodeAddr", scontrol("show", "node", name))
