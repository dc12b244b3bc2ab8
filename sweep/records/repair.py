"""Repairs a sweep's folder, for a command that holds its lock.

A record is restored. A damaged file that is derived is deleted, since every step makes again
whatever of its own is missing.
"""

import posixpath
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

from ssl_lib.io.checkpoint_header import is_cut
from ssl_lib.io.storage import REQUESTS, Damaged, Folder
from ssl_lib.train.history import LAST
from ssl_lib.transfer.spec import PICTURE, STATE
from sweep.records.backups import BACKUPS, if_whole
from sweep.records.folder import (
    DERIVED,
    EXAMPLES,
    FIGURES,
    FINALISTS,
    PREDICTIONS,
    RESULT,
    SPENT,
    read_json,
    read_png,
    read_table,
)
from sweep.records.lost import NOTED, lost_trials
from sweep.records.trials import (
    RECORD,
    Record,
    backup_of,
    load_records,
    parse_record,
    read_record,
    store_record,
    trial_folder,
)
from sweep.terminal import say

PROBE = "probe.safetensors"
OF_ENCODERS = (RESULT, PROBE, PREDICTIONS, EXAMPLES, STATE, PICTURE)
# What has to go with a damaged file, for that to be made again.
GOES_WITH = {
    FINALISTS: (FIGURES,),
    PROBE: (RESULT,),
    EXAMPLES: (PREDICTIONS,),
    STATE: (LAST, PICTURE),
}
LOSSES = {
    FINALISTS: "It is made again, without the trials that `evaluate --trial` had added.",
    SPENT: "The budget now counts only the time that the trials themselves have taken.",
    STATE: "That fine-tuning starts again.",
    PICTURE: "That picture is lost, and its figures are not.",
}


def repair(out: Folder) -> None:
    """The records come first, as the tables may be all that is left of one."""
    repair_records(out)
    names = [name for name in DERIVED if out.has(name)]
    for part in "trials", "confirm", "references":
        files = (out / part).entries(recursive=True)
        names += [f"{part}/{name}" for name in files if posixpath.basename(name) in OF_ENCODERS]
    with ThreadPoolExecutor(REQUESTS) as pool:
        checked = [*pool.map(lambda name: is_damaged(out, name), names)]
    for path in (name for name, damaged in zip(names, checked, strict=True) if damaged):
        folder, name = posixpath.split(path)
        others = GOES_WITH.get(name, ()) if folder or name == FINALISTS else ()
        for each in *others, name:
            out.delete(posixpath.join(folder, each))
        say("Damaged", f"{out.path_of(path)}. {LOSSES.get(name, 'It is made again.')}", "yellow")


def is_damaged(out: Folder, name: str) -> bool:
    if name.endswith(".safetensors"):
        return is_cut(out.path_of(name))
    readers = {".json": read_json, ".parquet": read_table, ".png": read_png}
    try:
        readers[posixpath.splitext(name)[1]](out, name)
    except Damaged:
        return True
    return False


def repair_records(out: Folder) -> None:
    records = load_records(out)
    for lost in lost_trials(out, records):
        if not if_whole(parse_record, *backup_of(trial_folder(out, lost.trial))):
            known = asdict(lost.record) if lost.record else {}  # even that keeps its id taken
            (out / BACKUPS / "trials").write_json(lost.trial + NOTED, known)
    found = {trial_folder(out, record.trial): record for record in records}
    for folder in (out / "confirm" / name for name in (out / "confirm").names()):
        if record := read_record(folder):
            found[folder] = record
        elif folder.has(RECORD):
            for name in RESULT, RECORD:
                folder.delete(name)
            say("Damaged", f"{folder.path_of(RECORD)}. That seed is trained again.", "yellow")
    with ThreadPoolExecutor(REQUESTS) as pool:
        list(pool.map(restore_record, found, found.values()))


def restore_record(folder: Folder, record: Record) -> None:
    """Both copies, of which a sweep of an older version has only the first."""
    for place in (folder, RECORD), backup_of(folder):
        if if_whole(parse_record, *place) != record:
            store_record(*place, record)
