"""Debian's SLURM on two test hosts that share a home, in which ssl-sweep's wheel is installed."""

import os
import re
import shlex

from hatchling.builders.wheel import WheelBuilder

from tests.support.hosts import SHELL, Host, make_key, make_network
from tests.support.samples import ROOT, write

NODES = {"one": "192.0.2.21", "two": "192.0.2.22"}
# Each node claims more than the machine has, so that a job can be given a part of it. Nothing here
# uses cgroups, which the hosts would share with the machine.
CONFIGURATION = f"""
ClusterName=test
SlurmctldHost=one({NODES["one"]})
SlurmUser=root
AuthInfo=socket=/run/munge.socket,cred_expire=10
StateSaveLocation=/tmp/state
SlurmdSpoolDir=/tmp/spool
SlurmctldLogFile=/srv/slurmctld.log
SlurmdLogFile=/srv/slurmd-%n.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=sched_interval=2,batch_sched_delay=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu
NodeName=DEFAULT CPUs=8 RealMemory=16000 Gres=gpu:2
NodeName={",".join(NODES)} NodeAddr={",".join(NODES.values())}
PartitionName=plain Nodes=ALL Default=YES
PartitionName=graceful Nodes=ALL GraceTime=120
PartitionName=urgent Nodes=ALL PriorityTier=2
"""
ENVIRONMENT = b"export SLURM_CONF=/srv/slurm.conf PATH=/srv/.ssl-sweep-venv/bin:$PATH\n"
MUNGE = (
    "munged --force --key-file=/srv/munge.key --socket=/run/munge.socket "
    "--pid-file=/run/munge.pid --log-file=/tmp/munge.log --seed-file=/tmp/munge.seed"
)


class Slurm:
    def __init__(self, root):
        make_network()
        self.home, key = root / "home", make_key(root / "key")
        self.hosts = [Host(*node, root, key, self.home) for node in NODES.items()]
        self.run = self.hosts[0].run
        (self.home / "ray_bootstrap_config.yaml").unlink()  # the job must do without it
        write(self.home / ".bashrc", SHELL + ENVIRONMENT)
        write(self.home / "slurm.conf", CONFIGURATION.encode())
        write(self.home / "gres.conf", b"Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n")
        write(self.home / "munge.key", os.urandom(32)).chmod(0o600)
        list(WheelBuilder(str(ROOT)).build(directory=str(self.home), versions=["standard"]))
        for host in self.hosts:  # as Debian has it
            write(host.disk / "hosts", f"127.0.0.1 localhost\n127.0.1.1 {host.name}\n".encode())

    def __enter__(self):
        for host in self.hosts:
            host.boot()
            host.run(MUNGE)
        self.run("pip install --no-deps *.whl && mkdir /tmp/state && slurmctld")
        for host in self.hosts:
            host.run("slurmd")
        return self

    def __exit__(self, *_):
        for host in self.hosts:
            host.kill()

    def submit(self, options, *arguments):
        return Job(self, self.run(f"sbatch --parsable {options} {shlex.join(arguments)}"))


class Job:
    def __init__(self, slurm, id):
        self.slurm, self.id = slurm, id

    def __getitem__(self, field):
        return re.search(rf"\b{field}=(\S*)", self.slurm.run(f"scontrol show job {self.id}"))[1]

    def update(self, change):
        self.slurm.run(f"scontrol update JobId={self.id} {change}")

    @property
    def has_ended(self):
        return self["JobState"] not in ("PENDING", "RUNNING", "COMPLETING")

    @property
    def output(self):
        log = self.slurm.home / f"slurm-{self.id}.out"
        return log.read_text() if log.exists() else ""
