"""Checks what `ray up` will copy. Ray reads it only after the head is launched, and billed."""

import os
import sys
from pathlib import Path

import yaml


def unreadable_mounts(cluster_file: Path) -> list[str]:
    faults = []
    for mount in yaml.safe_load(cluster_file.read_bytes()).get("file_mounts", {}).values():
        top = Path(mount).expanduser()
        below = [Path(folder, name) for folder, _, names in os.walk(top) for name in sorted(names)]
        for path in top, *below:
            if not path.exists():
                faults.append(
                    f"{path} {'is a link to nothing' if path.is_symlink() else 'is missing'}"
                )
            elif not os.access(path, os.R_OK):
                faults.append(f"{path} cannot be read")
    return faults


if __name__ == "__main__":
    if faults := unreadable_mounts(Path(sys.argv[1])):
        sys.exit(f"ssl-sweep: Nothing was launched, because {'; '.join(faults)}.")
