"""A real Ray head and autoscaler on loopback, whose cloud never delivers a working node.

The cloud refuses as a new AWS account does, or starts a node that has another Python.
"""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import yaml
from ray.autoscaler.command_runner import CommandRunnerInterface
from ray.autoscaler.node_launch_exception import NodeLaunchException
from ray.autoscaler.node_provider import NodeProvider

WORKER = "127.0.0.9"
JOIN = """
import sys, ray, ray._private.utils as utils
utils.compute_version_info = lambda: (ray.__version__, "3.11.99")
ray.init(sys.argv[1])
"""


class Cloud(NodeProvider):
    def __init__(self, provider_config, cluster_name):
        super().__init__(provider_config, cluster_name)
        head = {"ray-node-type": "head", "ray-user-node-type": "head"}
        self.nodes = {"127.0.0.1": head | {"ray-node-status": "up-to-date"}}

    def create_node(self, node_config, tags, count):
        if not self.provider_config["has_quota"]:
            reason = "MaxSpotInstanceCountExceeded", "Max spot instance count exceeded"
            raise NodeLaunchException(*reason, None)
        self.nodes[WORKER] = dict(tags)

    def non_terminated_nodes(self, tag_filters):
        return [
            node for node, tags in self.nodes.copy().items() if tag_filters.items() <= tags.items()
        ]

    def node_tags(self, node_id):
        return self.nodes[node_id]

    def set_node_tags(self, node_id, tags):
        self.nodes[node_id] |= tags

    def terminate_node(self, node_id):
        del self.nodes[node_id]

    def is_terminated(self, node_id):
        return node_id not in self.nodes

    def internal_ip(self, node_id):
        return node_id

    def get_command_runner(self, *_, **__):
        return Shell(self.provider_config["head"])


class Shell(CommandRunnerInterface):
    """Of the commands that it is sent, it runs none but the one that joins the head."""

    def __init__(self, head):
        self.head = head

    def run(self, cmd=None, *_, **__):
        if "join-the-head" in cmd:
            subprocess.run([sys.executable, "-c", JOIN, self.head], check=True)
        return b""

    def run_rsync_up(self, *_, **__):
        pass

    def run_init(self, **_):
        return False


@contextmanager
def head_in_a_cloud(has_quota):
    """Yields the environment with which a command joins it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    provider = {"type": "external", "module": f"{__name__}.Cloud", "has_quota": has_quota}
    kinds = {"head": ({"CPU": 0}, 0), "gpu": ({"CPU": 4}, 1)}
    launched = {
        "cluster_name": "test",
        "provider": provider | {"head": f"127.0.0.1:{port}"},
        "auth": {},
        "max_workers": 1,
        "idle_timeout_minutes": 5,
        "head_node_type": "head",
        "available_node_types": {
            name: {"resources": has, "node_config": {}, "min_workers": 0, "max_workers": most}
            for name, (has, most) in kinds.items()
        },
        "file_mounts": {},
        **{name: [] for name in ("cluster_synced_files", "initialization_commands")},
        "worker_setup_commands": [],
        "worker_start_ray_commands": ["join-the-head"],
    }
    with tempfile.TemporaryDirectory() as home:  # a short path, for Ray's sockets
        (config := Path(home, "ray_bootstrap_config.yaml")).write_text(yaml.safe_dump(launched))
        (token := Path(home, "token")).write_text(secrets.token_hex(32))
        environment = os.environ | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ADDRESS": f"127.0.0.1:{port}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN_PATH": str(token),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_enable_autoscaler_v2": "0",
            "RAY_NODE_TYPE_NAME": "head",
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "PYTHONPATH": str(Path(__file__).parents[2]),
        }
        start = [
            Path(sys.executable).with_name("ray"),
            "start",
            "--head",
            "--block",
            "--num-cpus=0",
        ]
        start += [f"--port={port}", "--include-dashboard=false", f"--autoscaling-config={config}"]
        with Path(home, "log").open("w") as log:
            head = psutil.Popen(start, env=environment, stdout=log, stderr=log)
        try:
            while "Ray runtime started" not in Path(home, "log").read_text():
                assert head.poll() is None, Path(home, "log").read_text()
                time.sleep(0.2)
            yield environment
        finally:
            for each in (family := [*head.children(recursive=True), head]):
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            psutil.wait_procs(family, timeout=10)
