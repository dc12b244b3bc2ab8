"""`doctor`'s checks of one machine. They run on the driver, and on each node of a cluster."""

import os
import platform
import resource
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import metadata
from importlib.resources import files
from pathlib import Path
from typing import Literal

from packaging.requirements import Requirement

from ssl_lib.errors import InputError, describe_error
from ssl_lib.io.digests import digest, digest_bytes
from ssl_lib.io.storage import Folder, own_cache

LEAST_DISK, LEAST_SHARED_MEMORY, LEAST_OPEN_FILES = 10e9, 1e9, 4096
MUST_MATCH = ("torch", "torchvision", "timm", "transformers", "numpy", "pillow", "pyarrow")


@dataclass(frozen=True)
class Finding:
    level: Literal["OK", "Warning", "Problem"]
    text: str  # unless it is OK, it ends in the remedy


Findings = Iterator[Finding]


def check_machine() -> list[Finding]:
    checks = packages, devices, corruptions, disks, limits
    return [finding for check in checks for finding in attempted(check)]


def attempted(check: Callable[[], Findings]) -> Findings:
    """A check that cannot even run has found something, and the others go on."""
    try:
        yield from check()
    except (InputError, OSError) as error:
        yield Finding("Problem", str(error))
    except Exception as error:
        yield Finding(
            "Problem", f"{describe_error(error)}. Install ssl-sweep again, in a new venv."
        )


def packages() -> Findings:
    unmet = []
    for wanted in map(Requirement, metadata.requires("ssl-sweep") or ()):
        if not wanted.marker or wanted.marker.evaluate({"extra": ""}):
            found = installed(wanted.name)
            if not (found and wanted.specifier.contains(found, prereleases=True)):
                unmet.append(f"{wanted.name}{wanted.specifier} (found: {found or 'none'})")
    if unmet:
        yield Finding("Problem", f"ssl-sweep needs {', '.join(unmet)}. Install it again with pip.")
    else:
        versions = (f"{name} {installed(name)}" for name in ("ssl-sweep", "torch", "ray"))
        yield Finding("OK", f"Python {platform.python_version()}, {', '.join(versions)}")


def installed(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def devices() -> Findings:
    import torch
    import torchvision  # noqa: F401  (it fails beside a torch that it was not built for)

    from ssl_lib.device.gpu import check_driver
    from sweep.cluster.resources import this_machine

    check_driver()
    machine = this_machine()
    for number in range(int(machine.gpus)):
        gpu = torch.cuda.get_device_properties(number)
        name = f"GPU {number}, {gpu.name} with {gpu.total_memory / 1e9:.0f} GB"
        try:
            torch.ones(8, device=f"cuda:{number}").sum().item()
        except RuntimeError as error:
            cause = str(error).splitlines()[0]
            yield Finding("Problem", f"{name}, runs nothing: {cause}. See what nvidia-smi says.")
        else:
            yield Finding("OK", name)
    if not machine.gpus and torch.version.cuda is None and shutil.which("nvidia-smi"):
        yield Finding("Problem", "This torch has no CUDA. Install a CUDA build, from pytorch.org.")
    elif not machine.gpus:
        yield Finding("OK", f"{machine.cpus:g} CPUs, and no CUDA GPU")


def corruptions() -> Findings:
    from ssl_lib.corruptions.corrupt import check_available

    try:
        check_available(["fog"])
    except InputError as error:
        yield Finding("Warning", str(error))


def disks() -> Findings:
    yield room_in(Folder(own_cache()), "downloads and unpacked arrays", "set XDG_CACHE_HOME")
    yield room_in(Folder(tempfile.gettempdir()), "Ray's files", "set TMPDIR")


def room_in(folder: Folder, purpose: str, how_to_move: str) -> Finding:
    free = shutil.disk_usage(folder.nearest_existing()).free
    text = f"{free / 1e9:,.0f} GB free in {folder}, for {purpose}"
    if free >= LEAST_DISK:
        return Finding("OK", text)
    return Finding("Warning", f"Only {text}. Make room, or {how_to_move} to a larger disk.")


def limits() -> Findings:
    if 0 <= (most := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) < LEAST_OPEN_FILES:
        yield Finding(
            "Warning",
            f"A process may open only {most} files, which is too few for Ray on many cores. Run "
            '`ulimit -n "$(ulimit -Hn)"` first.',
        )
    if (
        os.path.isdir("/dev/shm")
        and (shared := shutil.disk_usage("/dev/shm").total) < LEAST_SHARED_MEMORY
    ):
        yield Finding(
            "Warning",
            f"/dev/shm has only {shared / 1e6:.0f} MB, and Ray and NCCL pass data through it. In "
            "Docker, add --shm-size=8g.",
        )


def software() -> dict[str, str | None]:
    """What must be the same on every node, for a trial's result not to depend on where it ran."""
    sources = (x for name in ("ssl_lib", "sweep") for x in Path(str(files(name))).rglob("*.py"))
    code = digest(sorted(digest_bytes(path.read_bytes()) for path in sources))[:8]
    return {"ssl-sweep's code": code} | {name: installed(name) for name in MUST_MATCH}
