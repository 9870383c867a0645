"""One immutable file of a feature's entries. docs/formats.md describes its layout."""

import hashlib
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from pathlib import Path

import numpy as np

from reelseek.core.arrays import Array, offsets_of
from reelseek.core.errors import ReelseekError
from reelseek.core.files import hash64, write_bytes
from reelseek.core.names import stem_hash
from reelseek.core.places import gone_among, is_remote
from reelseek.store import hdf5
from reelseek.store.location import command_for
from reelseek.store.mapping import map_file
from reelseek.store.timed_text import NO_TEXT, TimedText, as_arrays

FORMAT_VERSION = 1
_COLUMNS = frozenset(
    ("key", "revision", "status", "size", "mtime_ns", "fingerprint", "duration_seconds", "id", "path", "cause")
)
_OPTIONAL_COLUMNS = {"checksum": "<u8", "recorded": "S1", "has_text_tracks": "u1", "subtitles_stamp": "<u8"}
"""Each is a dataset beside the ``videos`` table, and blank in a shard that lacks it."""
IMPORTED = -1
FLOAT16_MAX = float(np.finfo(np.float16).max)


class Status(IntEnum):
    DONE = 0
    PARTIAL = 1
    FAILED = 2
    REMOVED = 3


def key_of(video_id: str) -> int:
    """The 64-bit number under which an id is looked up."""
    return hash64(video_id.encode(errors="backslashreplace"))


@dataclass(frozen=True, slots=True)
class Video:
    """A video's id and, where it came from a file, what is known of that file.

    Attributes:
        size: -1 where the file could not be read for a reason that may pass, so that the next run tries again.
        mtime_ns: ``IMPORTED`` where the vectors were not made from the file here, so that they are never up to date.
        fingerprint: A hash of samples of the file, which finds candidates for the same content cheaply.
        checksum: A hash of all of the file, which proves it. 0 where the file has not been read for it.
        recorded: When it was filmed, in ISO 8601 with the offset of the place, or ``""`` if unknown.
        has_text_tracks: Whether the file holds subtitles, so that the others need not be opened to look for any.
    """

    id: str
    path: str = ""
    size: int = 0
    mtime_ns: int = 0
    fingerprint: int = 0
    checksum: int = 0
    recorded: str = ""
    has_text_tracks: bool = False

    def is_newer_than(self, other: "Video") -> bool:
        """Of two features' records of one video, that of the newer file counts."""
        return (bool(self.path), self.mtime_ns) > (bool(other.path), other.mtime_ns)

    @property
    def is_unread(self) -> bool:
        return self.size < 0

    @property
    def is_gone(self) -> bool:
        """Whether it had a file, which is not there now. No bucket is asked: ``gone_among`` does that."""
        return not is_remote(self.path) and bool(gone_among([self.path]))


@dataclass(frozen=True, slots=True)
class Entry:
    """What one feature holds for one video.

    Attributes:
        frames: ``(rows, dim)``, or empty for a feature with one vector a video.
        seconds: ``(rows,)``, each row's time.
        pooled: ``(dim,)``, or empty for a failed or removed video.
        revision: Of several entries for a video, the highest counts.
        text: What a text feature holds in place of ``frames``, ``seconds`` and ``pooled``.
        subtitles_stamp: Stands for the subtitle files beside the video, if ``text`` depends on them. Otherwise 0.
    """

    video: Video
    status: Status = Status.DONE
    cause: str = ""
    duration_seconds: float = 0.0
    frames: Array = field(default_factory=lambda: np.empty((0, 0), np.float16))
    seconds: Array = field(default_factory=lambda: np.empty(0))
    pooled: Array = field(default_factory=lambda: np.empty(0, np.float16))
    revision: int = 0
    text: TimedText = NO_TEXT
    subtitles_stamp: int = 0

    @property
    def is_usable(self) -> bool:
        return self.status <= Status.PARTIAL


def tombstone(video_id: str) -> Entry:
    return Entry(Video(video_id), Status.REMOVED)


class DamagedShardError(ReelseekError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"Shard '{path}' is damaged. Run {command_for(path.parents[2], 'check')}, then extract again.")


class Shard:
    """A shard, memory-mapped or else read whole. A mapping outlives the file's deletion."""

    def __init__(self, path: Path, *, mapped: bool = True) -> None:
        self.path = path
        self._content = map_file(path) if mapped else memoryview(path.read_bytes())
        self.size, self.needs_h5py = len(self._content), not hdf5.has_layout(self._content)
        try:
            arrays = hdf5.arrays_in(self._content, path)
            self.videos, self.offsets = arrays["videos"], arrays["offsets"]
            self.frames, self.seconds, self.pooled = arrays["frames"], arrays["seconds"], arrays["pooled"]
            count = len(self.videos)
            self._optional = {name: arrays.get(name, np.zeros(count, kind)) for name, kind in _OPTIONAL_COLUMNS.items()}
            self.text = TimedText.of_arrays(arrays) if "text" in arrays else NO_TEXT
            self._stems = arrays["stems"].reshape(count, 2) if "stems" in arrays else None
            lengths = {len(self.pooled), len(self.offsets) - 1, *map(len, self._optional.values())}
            if lengths != {count} or not _COLUMNS.issubset(self.videos.dtype.names or ()):
                raise DamagedShardError(path)
        except FileNotFoundError:
            raise
        except (OSError, KeyError, ValueError, RuntimeError, TypeError, AttributeError, SyntaxError) as error:
            raise DamagedShardError(path) from error

    @cached_property
    def is_intact(self) -> bool:
        return self.path.stem.endswith(hashlib.sha256(self._content).hexdigest()[:16])

    @cached_property
    def stems(self) -> Array:
        """``(videos, 2)``: the ``stem_hash`` of each id and path, by which names are found without reading them."""
        if self._stems is not None:
            return self._stems
        ids = [name.decode(errors="replace") for name in self.videos["id"].tolist()]
        return _stems_of(ids, list(map(os.fsdecode, self.videos["path"].tolist())))

    def column(self, name: str) -> Array:
        """One fact about each video."""
        return self._optional[name] if name in self._optional else self.videos[name]

    def rows(self, row: int) -> slice:
        return slice(self.offsets[row], self.offsets[row + 1])

    def text_of(self, row: int) -> TimedText:
        return self.text.part(self.offsets[row], self.offsets[row + 1]) if len(self.text) else NO_TEXT

    def entry(self, row: int) -> Entry:
        cells = dict(zip(self.videos.dtype.names or (), self.videos[row].item(), strict=True))
        try:
            video_id, status = cells["id"].decode(), Status(cells["status"])
        except ValueError as error:
            raise DamagedShardError(self.path) from error
        video = Video(
            id=video_id,
            path=os.fsdecode(cells["path"]),
            size=cells["size"],
            mtime_ns=cells["mtime_ns"],
            fingerprint=cells["fingerprint"],
            checksum=int(self._optional["checksum"][row]),
            recorded=self._optional["recorded"][row].decode(errors="replace"),
            has_text_tracks=bool(self._optional["has_text_tracks"][row]),
        )
        rows = self.rows(row)
        return Entry(
            video=video,
            status=status,
            cause=cells["cause"].decode(errors="replace"),
            duration_seconds=cells["duration_seconds"],
            frames=self.frames[rows],
            seconds=self.seconds[rows],
            pooled=self.pooled[row] if status <= Status.PARTIAL else self.pooled[row, :0],
            revision=cells["revision"],
            text=self.text_of(row),
            subtitles_stamp=int(self._optional["subtitles_stamp"][row]),
        )


def write_shard(folder: Path, entries: Sequence[Entry], dim: int, revisions: Sequence[int] = ()) -> Path:
    """Commit entries as a new shard, whose name ends in the start of its SHA-256. Text has a ``dim`` of 0.

    Any ``revisions`` stand in for the entries' own.
    """
    videos = [entry.video for entry in entries]
    columns = {
        "key": np.array([key_of(video.id) for video in videos], "<u8"),
        "revision": np.array(revisions or [entry.revision for entry in entries], "<i8"),
        "status": np.array([entry.status for entry in entries], "u1"),
        "size": np.array([video.size for video in videos], "<i8"),
        "mtime_ns": np.array([video.mtime_ns for video in videos], "<i8"),
        "fingerprint": np.array([video.fingerprint for video in videos], "<u8"),
        "duration_seconds": np.array([entry.duration_seconds for entry in entries], "<f8"),
        "id": np.array([video.id.encode() for video in videos]),
        "path": np.array([os.fsencode(video.path) for video in videos]),
        "cause": np.array([entry.cause[:300].encode(errors="replace") for entry in entries]),
    }
    arrays = {
        "videos": np.rec.fromarrays(list(columns.values()), [(name, each.dtype) for name, each in columns.items()]),
        "checksum": np.array([video.checksum for video in videos], "<u8"),
        "recorded": np.array([video.recorded.encode() for video in videos]),
        "has_text_tracks": np.array([video.has_text_tracks for video in videos], "u1"),
        "stems": _stems_of([video.id for video in videos], [video.path for video in videos]),
        **(_vector_rows(entries, dim) if dim else _text_rows(entries)),
        "pooled": np.array([entry.pooled if entry.pooled.size else np.zeros(dim) for entry in entries], "<f2"),
    }
    content = hdf5.serialise(arrays, {"format": FORMAT_VERSION})
    path = folder / f"{time.time_ns():020d}-{hashlib.sha256(content).hexdigest()[:16]}.h5"
    write_bytes(path, content)
    return path


def _stems_of(ids: Sequence[str], paths: Sequence[str]) -> Array:
    hashes = [[stem_hash(name) if name else 0 for name in names] for names in (ids, paths)]
    return np.ascontiguousarray(np.array(hashes, "<u4").T)


def _vector_rows(entries: Sequence[Entry], dim: int) -> dict[str, Array]:
    return {
        "offsets": offsets_of([len(entry.frames) for entry in entries]),
        "frames": np.concatenate([entry.frames.reshape(-1, dim) for entry in entries], dtype="<f2"),
        "seconds": np.concatenate([entry.seconds for entry in entries], dtype="<f8"),
    }


def _text_rows(entries: Sequence[Entry]) -> dict[str, Array]:
    texts = [entry.text for entry in entries]
    return {
        "subtitles_stamp": np.array([entry.subtitles_stamp for entry in entries], "<u8"),
        "offsets": offsets_of(list(map(len, texts))),
        "frames": np.empty((0, 0), "<f2"),
        **as_arrays(texts),
    }


def is_intact(path: Path) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16] == path.stem.rpartition("-")[2]
