"""`hits.parquet`: which images each figure counts as right, from which its interval follows."""

import base64
import json
from typing import Any

import numpy as np
import pyarrow as pa

from ssl_lib.data.items import Item
from ssl_lib.io.digests import digest
from sweep.final.intervals import Sample

Row = dict[str, Any]
TEXT, WHOLE = pa.string(), pa.int64()
SCHEMA = pa.schema(
    {"trial": TEXT, "seed": WHOLE, "benchmark": TEXT, "corruption": TEXT, "severity": WHOLE}
    | {"shots": WHOLE, "draw": WHOLE, "depth": TEXT, "metric": TEXT, "value": pa.float64()}
    | {"sample": TEXT, "hits": TEXT}
)
KEY = ("trial", "seed", "benchmark", "corruption", "severity", "depth", "metric")


def pack(right: np.ndarray) -> str:
    return base64.b64encode(np.packbits(right).tobytes()).decode()


def unpack(hits: str, images: int) -> np.ndarray:
    return np.unpackbits(np.frombuffer(base64.b64decode(hits), np.uint8), count=images)


def name_of(images: list[Item]) -> str:
    return digest([(each.name, each.label, each.group) for each in images])


def sample_of(images: list[Item]) -> Sample:
    groups = [f"group {x.group}" if x.group else str(n) for n, x in enumerate(images)]
    columns = [str(each.label) for each in images], groups
    return Sample(*(np.unique(each, return_inverse=True)[1] for each in columns))


def hits_table(rows: list[Row], samples: dict[str, Sample]) -> pa.Table:
    listed = {name: [x.labels.tolist(), x.groups.tolist()] for name, x in samples.items()}
    schema = SCHEMA.with_metadata({"samples": json.dumps(listed)})
    return pa.Table.from_pylist([row for row in rows if row.get("hits")], schema)


def with_hits(rows: list[Row], table: pa.Table) -> tuple[list[Row], dict[str, Sample]]:
    """The rows of `final.parquet` with their hits, and the few-shot rows, which it lacks."""
    stored, listed = table.to_pylist(), json.loads(table.schema.metadata[b"samples"])
    by_key = {(*map(row.get, KEY), row["value"]): row for row in stored}
    joined = [by_key.get((*map(row.get, KEY), row["value"]), {}) | row for row in rows]
    samples = {name: Sample(*map(np.array, each)) for name, each in listed.items()}
    return joined + [row for row in stored if row["shots"]], samples
