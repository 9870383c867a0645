"""Bringing other tools' vectors into a store. Nothing is committed unless every row is sound."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow

from reelseek.core.errors import ReelseekError, first_line
from reelseek.core.names import VideoNames
from reelseek.core.progress import task
from reelseek.store.exchange import bigfile, named_arrays, parquet
from reelseek.store.exchange.record import Record
from reelseek.store.feature import Identity
from reelseek.store.shard import FLOAT16_MAX, Entry, Video
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter

MAX_ID_LENGTH = 1024


@dataclass(frozen=True)
class Transferred:
    """How many videos and per-frame rows an import or export moved."""

    videos: int
    frames: int


def import_vectors(
    store: Store, source: Path, name: str, declared: Identity, *, per_frame: bool = False, fps: float = 1.0
) -> Transferred:
    """Import ``source`` as the feature ``name``.

    Args:
        declared: What made the vectors. A ``dim`` of 0 is taken from the first row.
        per_frame: Whether a BigFile's rows are frames. Other formats show it by their shape.
        fps: The rate of frames that come without times.
    """
    if not fps > 0:
        raise ReelseekError(f"--fps must be above 0, not {fps}.")
    dim = store.identity(name).dim if name in store.feature_names() else declared.dim
    known = store.video_names()
    ids: dict[str, str] = {}
    claimed: set[str] = set()
    for record in _records(source, per_frame):
        dim = _check(source, record, dim)
        video_id = _existing_id(known, record.video_id)
        if video_id in claimed:
            raise ReelseekError(f"'{source}' holds '{video_id}' twice. Per-frame rows need a seconds column.")
        claimed.add(video_id)
        ids[record.video_id] = video_id
    if not ids:
        raise ReelseekError(f"No vectors in '{source}'.")
    identity = store.define(name, replace(declared, dim=dim))
    frames = 0
    with ShardWriter(store.feature(name)) as writer, task("Importing", len(ids), "videos") as advance:
        for record in _records(source, per_frame):
            entry = _entry(Video(ids[record.video_id], record.path), record, identity, fps)
            writer.add(entry)
            frames += len(entry.frames)
            advance(1, "")
    return Transferred(len(ids), frames)


def _existing_id(known: VideoNames, name: str) -> str:
    """``video7`` joins a stored ``video7.mp4``, so that features from several sources line up."""
    same_case = [found for found in known.candidates(name) if found == name or _differs_by_suffix(found, name)]
    return same_case[0] if len(same_case) == 1 else name


def _differs_by_suffix(stored: str, name: str) -> bool:
    return name in (stored.rpartition(".")[0], stored.rpartition("/")[2].rpartition(".")[0])


def _records(source: Path, per_frame: bool) -> Iterator[Record]:
    readers = {
        ".parquet": parquet.read,
        ".npy": named_arrays.read_files,
        ".pt": named_arrays.read_files,
        ".npz": named_arrays.read_npz,
        ".h5": named_arrays.read_hdf5,
        ".hdf5": named_arrays.read_hdf5,
    }
    if not source.exists():
        raise ReelseekError(f"No such file or folder: '{source}'.")
    reader = named_arrays.read_files if source.is_dir() else readers.get(source.suffix.lower())
    if reader is None:
        raise ReelseekError(f"Cannot import '{source}': give a folder, or one of {', '.join(readers)}.")
    try:
        if bigfile.is_bigfile(source):
            yield from bigfile.read(source, per_frame=per_frame or source.parent.name == "frame")
        else:
            yield from reader(source)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, pyarrow.ArrowException) as error:
        raise ReelseekError(f"Cannot read '{source}': {first_line(error)}") from error


def _check(source: Path, record: Record, dim: int) -> int:
    vectors = record.vectors

    def fault(what: str, row: int | None = None) -> ReelseekError:
        frame = f", row {row + 1}" if row is not None and vectors.ndim == 2 else ""
        return ReelseekError(f"'{source}', video '{record.video_id[:100]}'{frame}: {what}.")

    if not 0 < len(record.video_id) <= MAX_ID_LENGTH or "\0" in record.video_id:
        raise fault(f"an id must be text of 1 to {MAX_ID_LENGTH} characters")
    if vectors.dtype.kind not in "fiub" or vectors.ndim not in (1, 2) or not vectors.size:
        raise fault(f"expected numbers shaped (dim,) or (frames, dim), not {vectors.dtype} {vectors.shape}")
    if dim and vectors.shape[-1] != dim:
        raise fault(f"{vectors.shape[-1]} values wide, but the feature is {dim} wide")
    if not np.abs(vectors).max() <= FLOAT16_MAX:
        largest = np.abs(np.atleast_2d(vectors)).max(1)
        row = int(np.argmin(largest <= FLOAT16_MAX))
        raise fault("holds NaN" if np.isnan(largest[row]) else f"{largest[row]:g} overflows float16", row)
    if record.seconds is not None and not (sound := (record.seconds >= 0) & (record.seconds < 1e7)).all():
        raise fault("seconds must be a time from the video's start", int(np.argmin(sound)))
    return vectors.shape[-1]


def _entry(video: Video, record: Record, identity: Identity, fps: float) -> Entry:
    vectors = record.vectors.astype(np.float16)
    if vectors.ndim == 1:
        return Entry(video, pooled=vectors)
    seconds = np.arange(len(vectors)) / fps if record.seconds is None else record.seconds
    duration = seconds[-1] + (np.median(np.diff(seconds)) if len(seconds) > 1 else 1 / fps)
    return Entry(video, duration_seconds=duration, frames=vectors, seconds=seconds, pooled=identity.pool(vectors))
