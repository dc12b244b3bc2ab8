"""Reads an offline W&B run: protocol buffers in LevelDB's log format."""

import json
import struct
from types import SimpleNamespace

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32768, 7
WHOLE, LAST = 1, 4


def records_in(content):
    at, pieces = HEADER, b""
    while at + HEADER <= len(content):
        if (left := BLOCK - at % BLOCK) < HEADER:
            at += left
            continue
        _, length, kind = struct.unpack_from("<IHB", content, at)
        pieces += content[at + HEADER : at + HEADER + length]
        at += HEADER + length
        if kind in (WHOLE, LAST):
            yield Record.FromString(pieces)
            pieces = b""


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def offline_runs(out):
    runs = []
    for file in (out / "wandb").glob("offline-run-*/*.wandb"):
        records = list(records_in(file.read_bytes()))
        run = next(record.run for record in records if record.HasField("run"))
        runs.append(
            SimpleNamespace(
                name=run.display_name,
                group=run.run_group,
                project=run.project,
                config=values(run.config.update),
                history=[values(r.history.item) for r in records if r.HasField("history")],
                summary=values(item for r in records for item in r.summary.update),
            )
        )
    return sorted(runs, key=lambda run: run.name)
