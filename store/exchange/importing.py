"""Bringing other tools' vectors into a store. Nothing is committed unless every row is sound."""

import os
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow

from reelseek.core.errors import ReelseekError, abridge, first_line
from reelseek.core.files import fingerprint
from reelseek.core.names import VideoNames
from reelseek.core.progress import task
from reelseek.store.compaction import tidy
from reelseek.store.exchange import bigfile, named_arrays, parquet
from reelseek.store.exchange.record import Record
from reelseek.store.feature import Feature, Identity, keys_of
from reelseek.store.shard import FLOAT16_MAX, IMPORTED, Entry, Video
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter

MAX_ID_LENGTH = 1024
_SMALLEST_SCALE = 1e-5
"""float16's smallest step is 6e-8, so below this a vector would be rounded to a few levels."""

Source = Path | Mapping[Any, Any]
"""A file or folder, or each video's array by id."""


@dataclass(frozen=True)
class Transferred:
    """How many videos and per-frame rows an import or export moved."""

    videos: int
    frames: int
    feature: str


def checked_source(source: object) -> Source:
    if isinstance(source, Mapping):
        return source
    if not isinstance(source, str | os.PathLike):
        raise ReelseekError(f"Import a path or a mapping of id to array, not {type(source).__name__}.")
    path = Path(source).expanduser()
    if not path.exists():
        raise ReelseekError(f"No such file or folder: '{path}'.")
    return path


def import_vectors(
    store: Store,
    source: Source,
    name: str,
    declared: Identity,
    *,
    per_frame: bool = False,
    fps: float = 1.0,
    overwrite: bool = False,
) -> Transferred:
    """Import ``source`` as the feature ``name``.

    Args:
        declared: What made the vectors. A ``dim`` of 0 is taken from the first row.
        per_frame: Whether a BigFile's rows are frames. Other formats show it by their shape.
        fps: The rate of frames that come without times.
        overwrite: Replace the vectors of videos that the feature already has.
    """
    if not fps > 0:
        raise ReelseekError(f"--fps must be above 0, not {fps}.")
    names, dim = _checked_names(store, source, name, declared.dim, per_frame)
    ids = _ids_of(store, source, names)
    if name in store.feature_names() and not overwrite:
        _refuse_to_replace(store.feature(name), _records(source, per_frame), ids)
    store.define(name, _identity(source, replace(declared, dim=dim)))
    frames = _write(store.feature(name), _records(source, per_frame), ids, fps, overwrite)
    tidy(store)
    return Transferred(len(ids), frames, name)


def _label(source: Source) -> str:
    return f"'{source}'" if isinstance(source, Path) else "the mapping"


def _checked_names(store: Store, source: Source, name: str, dim: int, per_frame: bool) -> tuple[Sequence[str], int]:
    """Read and check all of the source. Gives what it calls its videos, in order, and the vectors' width."""
    dim = store.identity(name).dim if name in store.feature_names() else dim
    label, names = _label(source), []
    for record in _records(source, per_frame):
        dim = _check(label, record, dim)
        names.append(record.video_id)
    if not names:
        raise ReelseekError(f"No vectors in {label}.")
    # The garbage collector would walk a list of millions again and again. It leaves a tuple of texts alone.
    return tuple(names), dim


def _ids_of(store: Store, source: Source, names: Sequence[str]) -> Sequence[str]:
    """The id under which each video goes."""
    known = store.video_names(names)
    ids = tuple(_existing_id(known, name) for name in names) if len(known) else names
    if len(set(ids)) < len(ids):
        [(repeated, _)] = Counter(ids).most_common(1)
        raise ReelseekError(f"{_label(source)} holds '{repeated}' twice. Per-frame rows need a seconds column.")
    return ids


def _refuse_to_replace(feature: Feature, records: Iterator[Record], ids: Sequence[str]) -> None:
    positions = feature.find(keys_of(ids))
    if (positions < 0).all():
        return
    replaced = [
        video_id
        for record, video_id, position in zip(records, ids, positions, strict=True)
        if position >= 0 and not _has_same_rows(feature.entry(position), record)
    ]
    if replaced:
        raise ReelseekError(
            f"The feature '{feature.name}' already has other vectors for {abridge(replaced)}. "
            "Import under another --feature, or add --overwrite."
        )


def _write(feature: Feature, records: Iterator[Record], ids: Sequence[str], fps: float, overwrite: bool) -> int:
    """Returns how many per-frame rows there were."""
    frames, are_held = 0, feature.positions_of(keys_of(ids)) >= 0 if len(feature) else np.zeros(len(ids), bool)
    with ShardWriter(feature) as writer, task("Importing", len(ids), "videos") as advance:
        for record, video_id, is_held in zip(records, ids, are_held, strict=True):
            held = feature.intact_entry(video_id) if is_held else None
            video = _video_at(video_id, record.path or (held.video.path if held else ""))
            entry = _entry(video, record, feature.identity, fps)
            if overwrite or held is None or not held.is_usable:
                writer.add(entry)
            elif video.path and (not held.video.path or held.video.is_gone) and video.path != held.video.path:
                writer.add(replace(held, video=entry.video))  # The rows are the same, but now their file is known.
            frames += len(entry.frames)
            advance(1, "")
    return frames


def _video_at(video_id: str, path: str) -> Video:
    """With the file's fingerprint where it is there, since only a file that matches its record is ever played."""
    if path:
        with suppress(OSError, ValueError):
            file = Path(path)
            if file.is_file():
                return Video(video_id, path, file.stat().st_size, IMPORTED, fingerprint(file))
    return Video(video_id, path)


def _has_same_rows(held: Entry, record: Record) -> bool:
    """Then nothing would be replaced, as when an import that was cut short is run again."""
    return np.array_equal(record.vectors.astype(np.float16), held.frames if record.vectors.ndim == 2 else held.pooled)


def _identity(source: Source, declared: Identity) -> Identity:
    """What was declared, with the weights and sampling that reelseek's own export records."""
    if not isinstance(source, Path) or source.suffix.lower() != ".parquet" or source.is_dir():
        return declared
    exported = parquet.exported_identity(source)
    if exported is None or not (exported.encoder and declared.encoder):
        return declared
    if exported.encoder != declared.encoder:
        raise ReelseekError(
            f"'{source}' was made by {exported.encoder}, not {declared.encoder}. "
            f"Import it as --feature NAME={exported.encoder}."
        )
    return exported


def _existing_id(known: VideoNames, name: str) -> str:
    """``video7`` joins a stored ``video7.mp4``, so that features from several sources line up."""
    same_case = [found for found in known.candidates(name) if found == name or _differs_by_suffix(found, name)]
    return same_case[0] if len(same_case) == 1 else name


def _differs_by_suffix(stored: str, name: str) -> bool:
    return name in (stored.rpartition(".")[0], stored.rpartition("/")[2].rpartition(".")[0])


def _records(source: Source, per_frame: bool) -> Iterator[Record]:
    return _file_records(source, per_frame) if isinstance(source, Path) else _mapping_records(source)


def _mapping_records(arrays: Mapping[Any, Any]) -> Iterator[Record]:
    for video_id, vectors in arrays.items():
        try:
            yield Record(str(video_id), np.asarray(vectors))
        except (ValueError, TypeError, RuntimeError) as error:
            raise ReelseekError(f"The vectors of '{video_id}' are not an array: {first_line(error)}") from error


def _file_records(source: Path, per_frame: bool) -> Iterator[Record]:
    readers = {
        ".parquet": parquet.read,
        ".npy": named_arrays.read_files,
        ".pt": named_arrays.read_files,
        ".npz": named_arrays.read_npz,
        ".h5": named_arrays.read_hdf5,
        ".hdf5": named_arrays.read_hdf5,
    }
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


def _check(label: str, record: Record, dim: int) -> int:
    vectors = record.vectors

    def fault(what: str, row: int | None = None) -> ReelseekError:
        frame = f", row {row + 1}" if row is not None and vectors.ndim == 2 else ""
        return ReelseekError(f"{label}, video '{record.video_id[:100]}'{frame}: {what}.")

    if not 0 < len(record.video_id) <= MAX_ID_LENGTH or "\0" in record.video_id:
        raise fault(f"an id must be text of 1 to {MAX_ID_LENGTH} characters")
    if vectors.dtype.kind not in "fiub" or vectors.ndim not in (1, 2) or not vectors.size:
        raise fault(f"expected numbers shaped (dim,) or (frames, dim), not {vectors.dtype} {vectors.shape}")
    if dim and vectors.shape[-1] != dim:
        raise fault(f"{vectors.shape[-1]} values wide, but the feature is {dim} wide")
    scale = float(np.abs(vectors).max())
    if not scale <= FLOAT16_MAX:
        largest = np.abs(np.atleast_2d(vectors)).max(1)
        row = int(np.argmin(largest <= FLOAT16_MAX))
        raise fault("holds NaN" if np.isnan(largest[row]) else f"{largest[row]:g} overflows float16", row)
    if 0 < scale < _SMALLEST_SCALE:
        raise fault(f"its largest value, {scale:g}, is too small for float16. Scale the vectors up")
    if record.seconds is not None and not (sound := (record.seconds >= 0) & (record.seconds < 1e7)).all():
        raise fault("seconds must be a time from the video's start", int(np.argmin(sound)))
    return vectors.shape[-1]


def _entry(video: Video, record: Record, identity: Identity, fps: float) -> Entry:
    vectors = record.vectors.astype(np.float16)
    if vectors.ndim == 1:
        return Entry(video, pooled=vectors)
    seconds = np.arange(len(vectors)) / fps if record.seconds is None else record.seconds
    duration = seconds[-1] + (np.median(np.diff(seconds)) if len(seconds) > 1 else 1 / fps)
    entry = Entry(video, duration_seconds=duration)
    if record.origin and 0 < record.origin.duration_seconds < 1e7 and record.origin.video.size > 0:
        entry = replace(record.origin, video=replace(record.origin.video, id=video.id, path=video.path))
    return replace(entry, frames=vectors, seconds=seconds, pooled=identity.pool(vectors))
