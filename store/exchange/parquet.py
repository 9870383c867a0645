"""Parquet: ``video_id`` and ``vector``, with ``path`` where known and ``seconds`` on per-frame rows."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from reelseek.core.arrays import Array, groups_of
from reelseek.core.errors import ReelseekError
from reelseek.store.exchange.record import Record

_GROUP_VALUES = 8 << 20


def read(path: Path) -> Iterator[Record]:
    file = pq.ParquetFile(path)
    named = {name.strip().lower(): name for name in file.schema_arrow.names}
    if not {"video_id", "vector"} <= named.keys():
        raise ReelseekError(f"'{path}' needs the columns video_id and vector. It has: {', '.join(named)}.")
    labels = file.read([named[name] for name in ("video_id", "path", "seconds") if name in named])
    labels = labels.rename_columns([name.strip().lower() for name in labels.column_names])
    ids = labels["video_id"].cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
    codes, names = ids.indices.to_numpy(), ids.dictionary.to_pylist()
    paths = labels["path"].fill_null("").to_numpy() if "path" in named else np.full(len(codes), "")
    seconds = labels["seconds"].cast(pa.float64()).to_numpy() if "seconds" in named else None
    # A video's rows may be scattered, so each is held only until its last row has been read.
    missing = np.bincount(codes)
    held: dict[int, list[tuple[Array, Array]]] = {}
    for start, vectors in _batches(path, file, named["vector"]):
        if seconds is None:
            for row, vector in enumerate(vectors, start):
                yield Record(names[codes[row]], vector, path=str(paths[row]))
            continue
        for code, members in groups_of(codes[start : start + len(vectors)]):
            held.setdefault(code, []).append((members + start, vectors[members]))
            missing[code] -= len(members)
            if not missing[code]:
                rows, frames = map(np.concatenate, zip(*held.pop(code), strict=True))
                order = np.argsort(seconds[rows], kind="stable")
                yield Record(names[code], frames[order], seconds[rows][order], str(paths[rows[0]]))


def _batches(path: Path, file: pq.ParquetFile, column: str) -> Iterator[tuple[int, Array]]:
    start, width = 0, None
    for batch in file.iter_batches(8192, columns=[column]):
        widths = pc.list_value_length(batch[0]).fill_null(0).to_numpy()
        width = width or widths[0]
        if len(wrong := np.flatnonzero((widths != width) | (widths == 0))):
            raise ReelseekError(
                f"'{path}', row {start + wrong[0] + 1}: {widths[wrong[0]]} values, but row 1 has {width}."
            )
        yield start, batch[0].flatten().to_numpy(zero_copy_only=False).reshape(len(widths), width)
        start += len(widths)


def write(path: Path, records: Iterable[Record], *, per_frame: bool) -> None:
    fields = [("video_id", pa.string()), ("path", pa.string()), ("vector", pa.list_(pa.float32()))]
    schema = pa.schema([*fields, ("seconds", pa.float64())] if per_frame else fields)
    with pq.ParquetWriter(path, schema, use_dictionary=["video_id", "path"]) as writer:
        group: list[Record] = []
        values = 0
        for record in records:
            group.append(record)
            values += record.vectors.size
            if values >= _GROUP_VALUES:
                writer.write_table(_table(group, schema))
                group, values = [], 0
        if group:
            writer.write_table(_table(group, schema))


def _table(records: list[Record], schema: pa.Schema) -> pa.Table:
    blocks = [np.atleast_2d(record.vectors) for record in records]
    owner = np.repeat(np.arange(len(records)), [len(block) for block in blocks])
    vectors = np.concatenate(blocks, dtype=np.float32)
    paths = [record.path.encode(errors="backslashreplace").decode() or None for record in records]
    columns = [
        pa.array([record.video_id for record in records]).take(owner),
        pa.array(paths, pa.string()).take(owner),
        pa.ListArray.from_arrays(np.arange(len(vectors) + 1, dtype=np.int32) * vectors.shape[1], vectors.ravel()),
    ]
    if "seconds" in schema.names:
        columns.append(np.concatenate([record.seconds for record in records if record.seconds is not None]))
    return pa.Table.from_arrays(columns, schema=schema)
