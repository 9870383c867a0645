"""Parquet: ``video_id`` and ``vector``, with ``path`` where known and ``seconds`` on per-frame rows.

A per-frame export also says what made the rows and from which file, so that extraction need not make them again.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from reelseek.core.arrays import Array, groups_of
from reelseek.core.errors import ReelseekError
from reelseek.store.exchange.record import Record
from reelseek.store.feature import Identity
from reelseek.store.shard import Entry, Status, Video

_GROUP_VALUES = 8 << 20
_IDENTITY_KEY = b"reelseek.identity"
_ORIGIN = pa.struct(
    [
        ("size", pa.int64()),
        ("mtime_ns", pa.int64()),
        ("fingerprint", pa.uint64()),
        ("checksum", pa.uint64()),
        ("recorded", pa.string()),
        ("duration_seconds", pa.float64()),
        ("cause", pa.string()),
    ]
)


def exported_identity(path: Path) -> Identity | None:
    """What made the vectors, if reelseek exported them."""
    text = (pq.read_schema(path).metadata or {}).get(_IDENTITY_KEY)
    return Identity.of_json(json.loads(text), path) if text else None


def column_names(path: Path) -> set[str]:
    """In lower case. A file that cannot be read has none."""
    try:
        return {name.strip().lower() for name in pq.read_schema(path).names}
    except (OSError, pa.ArrowException):
        return set()


def _origin_cell(entry: Entry) -> dict[str, Any]:
    return asdict(entry.video) | {"duration_seconds": entry.duration_seconds, "cause": entry.cause}


def _origin_entry(cell: dict[str, Any] | None) -> Entry | None:
    if not cell or None in cell.values():
        return None
    duration, cause = cell.pop("duration_seconds"), cell.pop("cause")
    if cell["recorded"]:
        cell["recorded"] = datetime.fromisoformat(cell["recorded"]).isoformat(timespec="seconds")
    return Entry(Video("", **cell), Status.PARTIAL if cause else Status.DONE, cause, duration)


def read(path: Path) -> Iterator[Record]:
    # Buffering ahead would keep every part of the file that has been read in memory.
    file = pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20)
    named = {name.strip().lower(): name for name in file.schema_arrow.names}
    if not {"video_id", "vector"} <= named.keys():
        raise ReelseekError(f"'{path}' needs the columns video_id and vector. It has: {', '.join(named)}.")
    labels = file.read([named[name] for name in ("video_id", "path", "seconds") if name in named])
    labels = labels.rename_columns([name.strip().lower() for name in labels.column_names])
    ids = labels["video_id"].cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
    codes, names = ids.indices.to_numpy(), ids.dictionary.to_numpy(zero_copy_only=False)
    paths = labels["path"].fill_null("").to_numpy() if "path" in named else np.full(len(codes), "")
    seconds = labels["seconds"].cast(pa.float64()).to_numpy() if "seconds" in named else None
    has_origins = "origin" in file.schema_arrow.names and file.schema_arrow.field("origin").type == _ORIGIN
    origins = file.read(["origin"])[0] if has_origins and exported_identity(path) else None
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
                origin = None if origins is None else _origin_entry(origins[rows[0]].as_py())
                yield Record(names[code], frames[order], seconds[rows][order], str(paths[rows[0]]), origin)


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


def write(path: Path, records: Iterable[Record], identity: Identity, *, per_frame: bool) -> None:
    fields = [("video_id", pa.string()), ("path", pa.string()), ("vector", pa.list_(pa.float32()))]
    if per_frame:
        fields += [("seconds", pa.float64()), ("origin", _ORIGIN)]
    schema = pa.schema(fields, {_IDENTITY_KEY: json.dumps(asdict(identity))} if per_frame else None)
    repeating = ["video_id", "path", *(f"origin.{field.name}" for field in _ORIGIN)]
    with pq.ParquetWriter(path, schema, use_dictionary=repeating) as writer:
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
        origins = [record.origin and _origin_cell(record.origin) for record in records]
        columns.append(pa.array(origins, _ORIGIN).take(owner))
    return pa.Table.from_arrays(columns, schema=schema)
