"""A real S3 server, SeaweedFS, on one address of this machine."""

import json
import random
import socket
import subprocess
import time

from pyarrow import fs

KEY, SECRET = "test-key", "test-secret"


def free_ports(host, count):
    """Below the range that the system hands out, each with the one 10,000 above it for gRPC."""
    while True:
        ports = random.SystemRandom().sample(range(20_000, 22_000), count)
        try:
            for port in ports:
                for each in port, port + 10_000:
                    socket.create_server((host, each)).close()
            return ports
        except OSError:
            continue


class S3Server:
    BUCKET = "sweeps"

    def __init__(self, folder, host="127.0.0.1"):
        self.folder, ports = folder, free_ports(host, 4)
        user = {"name": "user", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
        parts = zip(("master", "volume", "filer", "s3"), ports, strict=True)
        self.command = [
            *("weed", "server", f"-ip={host}", f"-dir={folder}", "-master.telemetry=false"),
            *("-s3", f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0"),
            *("-master.volumeSizeLimitMB=1024", "-volume.max=100", "-master.raftHashicorp"),
            *(f"-{part}.port={port}" for part, port in parts),
        ]
        self.address = host, ports[-1]
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{host}:{ports[-1]}",
            "AWS_ENDPOINT_URL_S3": f"http://{host}:{ports[-1]}",  # which would come first
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def __enter__(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, cwd=self.folder)
        client = fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region="us-east-1",
            endpoint_override=self.environment["AWS_ENDPOINT_URL"],
            allow_bucket_creation=True,
        )
        for _ in range(200):
            try:
                client.create_dir(self.BUCKET)
                with client.open_output_stream(f"{self.BUCKET}/ready") as file:
                    file.write(bytes(4096))
                return self
            except OSError:
                time.sleep(0.3)
        self.__exit__()
        raise TimeoutError((self.folder / "log").read_text()[-2000:])

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
