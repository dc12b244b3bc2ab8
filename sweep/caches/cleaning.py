"""`clean`: lists what a cache holds, and frees what no running sweep uses."""

import fcntl
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pyarrow import fs

from ssl_lib.caches.disk_cap import lock_of
from ssl_lib.caches.shards import arrays_folder
from ssl_lib.errors import InputError, did_you_mean, some
from ssl_lib.io.digests import LENGTH
from ssl_lib.io.storage import REQUESTS, Folder
from sweep.planning.disk import free_bytes
from sweep.records.cache_users import User, cleaning, running_sweeps
from sweep.records.presence import is_locked
from sweep.terminal import say

SETTINGS = "_settings.json"
IDENTITY = re.compile(f"[0-9a-f]{{{LENGTH}}}")
UNKEYED = ("hashes", "downloads")  # and the arrays
SHOWN_DIGITS, SHOWN_CHARACTERS = 8, 100  # of an id, and of an entry's settings
# A sweep names its other entries as it starts. Which of these it needs depends on who wins.
CHOSEN_LATE = ("features",)


@dataclass(frozen=True)
class Entry:
    """One stage's rows with one choice of settings, or all of a folder such as `arrays`."""

    name: str
    folder: Folder
    files: dict[str, fs.FileInfo]

    @property
    def kind(self) -> str:
        return self.name.partition("/")[0]

    @property
    def short_name(self) -> str:
        return self.name[: len(self.kind) + 1 + SHOWN_DIGITS]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    def users(self, sweeps: list[User]) -> list[str]:
        is_shared = self.name == self.kind or self.kind in CHOSEN_LATE
        return [sweep["out"] for sweep in sweeps if is_shared or self.name in sweep["uses"]]

    def settings(self) -> str:
        with suppress(FileNotFoundError, ValueError):
            settings = json.loads(self.folder.read(SETTINGS))
            text = " ".join(f"{name}={value}" for name, value in settings.items())
            return text if len(text) <= SHOWN_CHARACTERS else f"{text[: SHOWN_CHARACTERS - 1]}…"
        return ""

    def remove(self) -> int:
        """Returns the bytes freed. An array that a process is reading or writing is left."""
        is_local = not self.folder.is_remote
        is_mapped = is_local and self.kind == "arrays"
        names = [x for x in self.files if not (is_mapped and is_open(Path(self.folder.path, x)))]
        with ThreadPoolExecutor(REQUESTS) as pool:
            list(pool.map(self.folder.delete, names))
        for folder, *_ in os.walk(self.folder.path, topdown=False) if is_local else ():
            with suppress(OSError):  # it is not empty
                os.rmdir(folder)
        return sum(self.files[name].size for name in names)


def contents(cache: Folder) -> list[Entry]:
    """Only what ssl-sweep has written, in case `--cache` names some other folder with a `v1`.

    With a cache in a bucket, the arrays are this machine's.
    """
    folders = {name: cache / name for name in UNKEYED} | {"arrays": arrays_folder(cache)}
    for kind in subfolders(cache):
        for identity in filter(IDENTITY.fullmatch, subfolders(cache / kind)):
            if (folder := cache / kind / identity).has(SETTINGS):
                folders[f"{kind}/{identity}"] = folder
    entries = (Entry(name, folder, files_in(folder)) for name, folder in sorted(folders.items()))
    return [entry for entry in entries if entry.files]


def subfolders(folder: Folder) -> list[str]:
    return [name for name, each in folder.entries().items() if each.type == fs.FileType.Directory]


def files_in(folder: Folder) -> dict[str, fs.FileInfo]:
    """Without those that a link leads to, and without the locks that other processes rely on."""

    def is_own(name: str) -> bool:
        within = Path(folder.path, name).parent.resolve()
        return folder.is_remote or within.is_relative_to(Path(folder.path).resolve())

    found = folder.entries(recursive=True).items()
    return {k: x for k, x in found if x.is_file and not k.endswith(".lock") and is_own(k)}


def print_contents(cache: Folder) -> None:
    entries, sweeps = contents(cache), running_sweeps(cache)
    room = "" if cache.is_remote else f", with {size(free_bytes(cache))} free on its disk"
    say("Cache", f"{size(sum(entry.size for entry in entries))} in {cache}{room}")
    width = max((len(entry.short_name) for entry in entries), default=0)
    for entry in entries:
        written = max(file.mtime for file in entry.files.values()).astimezone()
        notes = [entry.settings(), *(f"(in use by {out})" for out in entry.users(sweeps))]
        about = " ".join(filter(None, notes))
        say(
            f"{size(entry.size):>9}",
            f"{entry.short_name:<{width}}  {written:%Y-%m-%d}  {about}",
            "",
        )
    if entries:
        say("", "`ssl-sweep clean NAME` frees one of these, a kind such as images, or all.")


def free(cache: Folder, names: list[str]) -> None:
    if not cache.entries() and not cache.is_remote:
        raise InputError(f"--cache: {cache} holds nothing.")
    with cleaning(cache) as sweeps:
        entries, freed = contents(cache), 0
        chosen = {entry.name: entry for name in names for entry in named(entries, name)}
        for entry in chosen.values():
            if users := entry.users(sweeps):
                say("Kept", f"{entry.short_name}, which {some(users)} is using", "bold yellow")
                continue
            freed += (removed := entry.remove())
            say("Removed", f"{entry.short_name} ({size(removed)})", "")
            if removed < entry.size:
                say("Kept", f"{size(entry.size - removed)} of it, which is open", "bold yellow")
    say("Freed", size(freed))


def named(entries: list[Entry], name: str) -> list[Entry]:
    """`all`, a kind, or an entry by the start of its id."""
    kind, _, start = name.strip("/").partition("/")
    found = [
        x
        for x in entries
        if name == "all" or (x.kind == kind and x.name.startswith(name.strip("/")))
    ]
    if start and len(found) > 1:
        raise InputError(f"{name} could be {some([x.name for x in found])}. Nothing was removed.")
    if not found and name != "all":
        known = [each for entry in entries for each in (entry.kind, entry.short_name)]
        raise InputError(
            f"The cache has no {name}.{did_you_mean(name, known)} `ssl-sweep clean` lists what it "
            "holds. Nothing was removed."
        )
    return found


def is_open(path: Path) -> bool:
    """Whoever reads an array holds a shared lock on it, and whoever unpacks one holds its lock."""
    if path.suffix == ".partial":
        return is_locked(lock_of(path.with_name(path.stem[1:])).lock_file)
    try:
        with path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (FileNotFoundError, PermissionError):  # deleting it will say what is wrong, if anything
        pass
    return False


def size(amount: float) -> str:
    for unit, scale in ("GB", 1e9), ("MB", 1e6):
        if amount >= scale:
            return f"{amount / scale:,.1f} {unit}"
    return f"{amount / 1e3:.0f} kB"
