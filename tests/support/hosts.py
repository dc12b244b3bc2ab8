"""Test hosts, each with its own processes, network address, home and /tmp, reached by SSH.

`ray up` runs `ray stop`, which kills every Ray process that it can see. So these hosts, and the
test that plays the laptop, live in namespaces with no way out.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import time
from functools import cache

from tests.support.samples import ROOT, write

LAPTOP = "192.0.2.1"
NAMESPACES = ["unshare", "--pid", "--net", "--mount", "--uts", "--mount-proc", "--kill-child"]
BOOT = """
set -e
hostname "$NAME"
mount --bind "$HOME_FOLDER" /srv
mount --bind "$DISK/passwd" /etc/passwd
mount --bind "$DISK/hosts" /etc/hosts
mount --bind "$DISK/tmp" /tmp
mount -t tmpfs none /dev/shm
mount -t tmpfs none /run && mkdir /run/sshd
read -r  # until it has its cable
ip link set lo up
ip address add "$ADDRESS/24" dev "$NAME"
ip link set "$NAME" up
ip route add default dev "$NAME"  # Ray finds its own address by this route
/usr/sbin/sshd -D -f /srv/sshd_config & wait
"""
SSHD = b"HostKey /srv/key\nAuthorizedKeysFile /srv/key.pub\nStrictModes no\nUsePAM yes\n"
SHELL = b"""
export AWS_EC2_METADATA_DISABLED=true RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
export WANDB_MODE=offline WANDB_ERROR_REPORTING=false HF_HUB_DISABLE_TELEMETRY=1
export PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0 PIP_DISABLE_PIP_VERSION_CHECK=1
"""
RAY = b"#!/srv/.ssl-sweep-venv/bin/python\nfrom ray.scripts.scripts import main\nmain()\n"


def shell(command):
    subprocess.run(command, shell=True, check=True)


def copy_project(to):
    left_out = shutil.ignore_patterns(".venv", ".git", ".*_cache", "runs", "cluster.env", "tests")
    return shutil.copytree(ROOT, to, ignore=left_out)


def make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path


@cache
def make_network():
    links = subprocess.check_output(["ip", "-brief", "link"], text=True).splitlines()
    assert os.getpid() == 1 and not any(" UP " in link for link in links), "use `make test-cluster`"
    shell("ip link set lo up && ip link add lab type bridge && ip link set lab up")
    shell(f"ip address add {LAPTOP}/24 dev lab")


class Host:
    def __init__(self, name, address, root, key, home=None):
        """Hosts that are given one `home` share it, as over NFS."""
        self.name, self.address, self.disk, self.key = name, address, root / name, key
        self.home, self.process = home or self.disk / "home", None
        write(self.disk / "passwd", b"root:x:0:0::/srv:/bin/bash\nsshd:x:99:99::/run:/bin/false\n")
        write(self.disk / "hosts", f"127.0.0.1 localhost\n{address} {name}\n".encode())
        (self.disk / "tmp").mkdir(mode=0o777)
        if not self.home.exists():
            self._furnish(self.home, key)

    @staticmethod
    def _furnish(home, key):
        write(home / "key", key.read_bytes()).chmod(0o600)
        write(home / "key.pub", key.with_suffix(".pub").read_bytes())
        write(home / "sshd_config", SSHD)
        write(home / ".bashrc", SHELL)
        write(home / "ray_bootstrap_config.yaml", b"provider: {type: local}\n")

        # With no index to install from, the dependencies are borrowed from this environment.
        venv = home / ".ssl-sweep-venv"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
        (packages,) = venv.glob("lib/*/site-packages")
        write(packages / "borrowed.pth", sysconfig.get_path("purelib").encode())
        write(venv / "bin/ray", RAY).chmod(0o755)
        write(venv / "bin/pip", b'#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n').chmod(0o755)

    def boot(self):
        given = {"NAME": self.name, "ADDRESS": self.address, "DISK": self.disk}
        self.process = subprocess.Popen(
            [*NAMESPACES, "bash", "-c", BOOT],
            env=given | {"HOME_FOLDER": self.home, "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
            stdin=subprocess.PIPE,
        )
        pid = self.process.pid
        while os.readlink(f"/proc/{pid}/ns/net") == os.readlink("/proc/self/ns/net"):
            time.sleep(0.01)
        shell(f"ip link add to{pid} type veth peer name {self.name} netns {pid}")
        shell(f"ip link set to{pid} master lab up")
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()

    def run(self, command):
        """Returns its output."""
        options = (
            "StrictHostKeyChecking=no",
            "UserKnownHostsFile=/dev/null",
            "ConnectionAttempts=20",
        )
        ssh = ["ssh", "-nq", "-F", "none", "-i", self.key, *(f"-o{each}" for each in options)]
        ran = subprocess.run(
            [*ssh, f"root@{self.address}", command], capture_output=True, text=True
        )
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout.strip()

    def kill(self):
        """As a spot instance goes: it falls silent, and then all its processes end."""
        if self.process and self.process.poll() is None:
            shell(f"ip link delete to{self.process.pid}")
            self.process.kill()
            self.process.wait()
