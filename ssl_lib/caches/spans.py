"""Writes a shard so that any one of its values can be read by itself, with one ranged read.

Parquet stores a value's bytes as they are, in one piece, if its column has neither compression nor
a dictionary, which images gain nothing from. The footer then says where each value lies. To any
other reader the shard is ordinary Parquet.
"""

import base64
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SPAN = np.dtype([("start", "<u8"), ("size", "<u4"), ("crc", "<u4")])
FLOATS = pa.list_(pa.float32())


def value_columns(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if field.type in (pa.binary(), FLOATS)]


def to_parquet(table: pa.Table) -> bytes:
    """It is written twice, as the values' places are known only once they have been written."""
    content = written(table, {})
    footer = {}
    group = pq.read_metadata(pa.BufferReader(content)).row_group(0)
    for name in value_columns(table.schema):
        start = group.column(table.schema.get_field_index(name)).data_page_offset
        footer[f"spans.{name}"] = base64.b64encode(find_spans(table[name], content, start).data)
    return written(table, footer)


def read_spans(footer: pq.FileMetaData, columns: list[str]) -> dict[str, np.ndarray]:
    """A span for each row of each column, or none at all, as in the shards of earlier releases."""
    try:
        stored = {name: footer.metadata[f"spans.{name}".encode()] for name in columns}
        return {
            name: np.frombuffer(base64.b64decode(text), SPAN, footer.num_rows)
            for name, text in stored.items()
        }
    except (KeyError, TypeError, ValueError):
        return {}


def written(table: pa.Table, footer: dict[str, bytes]) -> bytes:
    sink, values = pa.BufferOutputStream(), value_columns(table.schema)
    others = [name for name in table.column_names if name not in values]
    with pq.ParquetWriter(
        sink,
        table.schema,
        compression=dict.fromkeys(others, "snappy"),
        use_dictionary=others,
        write_statistics=others,
        write_page_checksum=True,
        write_page_index=True,  # with which no page ends in the middle of a row's list
    ) as writer:
        writer.write_table(table, row_group_size=max(1, len(table)))
        writer.add_key_value_metadata(footer)
    return sink.getvalue().to_pybytes()


def find_spans(column: pa.ChunkedArray, content: bytes, start: int) -> np.ndarray:
    spans, is_binary = np.zeros(len(column), SPAN), column.type == pa.binary()
    for row, cell in enumerate(column):
        if cell.is_valid:
            value = cell.as_py() if is_binary else cell.values.to_numpy().tobytes()
            start += 4 * is_binary  # its length comes first
            if not content.startswith(value, start):  # a new page has begun, with a header
                start = content.index(value, start)
            spans[row] = start, len(value), zlib.crc32(value)
            start += len(value)
    return spans
