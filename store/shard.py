"""One immutable file of a feature's entries. docs/formats.md describes its layout."""

import hashlib
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path

import numpy as np

from reelseek.core.arrays import Array, offsets_of
from reelseek.core.errors import ReelseekError
from reelseek.core.files import hash64, write_bytes
from reelseek.store import hdf5

FORMAT_VERSION = 1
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
        fingerprint: A hash of samples of the file, which finds candidates for the same content cheaply.
        checksum: A hash of all of the file, which proves it. 0 where the file has not been read for it.
        recorded: When it was filmed, in ISO 8601 with the offset of the place, or ``""`` if unknown.
    """

    id: str
    path: str = ""
    size: int = 0
    mtime_ns: int = 0
    fingerprint: int = 0
    checksum: int = 0
    recorded: str = ""


@dataclass(frozen=True, slots=True)
class Entry:
    """What one feature holds for one video.

    Attributes:
        frames: ``(rows, dim)``, or empty for a feature with one vector a video.
        seconds: ``(rows,)``, each row's time.
        pooled: ``(dim,)``, or empty for a failed or removed video.
        revision: Of several entries for a video, the highest counts.
    """

    video: Video
    status: Status = Status.DONE
    cause: str = ""
    duration_seconds: float = 0.0
    frames: Array = field(default_factory=lambda: np.empty((0, 0), np.float16))
    seconds: Array = field(default_factory=lambda: np.empty(0))
    pooled: Array = field(default_factory=lambda: np.empty(0, np.float16))
    revision: int = 0

    def tombstone(self) -> "Entry":
        return Entry(replace(self.video, path=""), Status.REMOVED)


class DamagedShardError(ReelseekError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"Shard '{path}' is damaged. Run `reelseek check`, then extract again.")


class Shard:
    """A memory-mapped shard."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            arrays = hdf5.map_arrays(path)
            self.videos, self.offsets = arrays["videos"], arrays["offsets"]
            self.frames, self.seconds, self.pooled = arrays["frames"], arrays["seconds"], arrays["pooled"]
        except (FileNotFoundError, PermissionError):
            raise
        except (OSError, KeyError, ValueError, RuntimeError, TypeError) as error:
            raise DamagedShardError(path) from error

    def rows(self, row: int) -> slice:
        return slice(self.offsets[row], self.offsets[row + 1])

    def entry(self, row: int) -> Entry:
        _, revision, status, size, mtime_ns, fingerprint, duration, name, path, cause = self.videos[row].item()
        video = Video(name.decode(), os.fsdecode(path), size, mtime_ns, fingerprint)
        rows = self.rows(row)
        pooled = self.pooled[row, : None if status <= Status.PARTIAL else 0]
        return Entry(
            video, Status(status), cause.decode(), duration, self.frames[rows], self.seconds[rows], pooled, revision
        )


def write_shard(folder: Path, entries: Sequence[Entry], dim: int) -> Path:
    """Commit entries as a new shard, whose name ends in the start of its SHA-256."""
    videos = [entry.video for entry in entries]
    columns = {
        "key": np.array([key_of(video.id) for video in videos], "<u8"),
        "revision": np.array([entry.revision for entry in entries], "<i8"),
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
        "offsets": offsets_of([len(entry.frames) for entry in entries]),
        "frames": np.concatenate([entry.frames.reshape(-1, dim) for entry in entries], dtype="<f2"),
        "seconds": np.concatenate([entry.seconds for entry in entries], dtype="<f8"),
        "pooled": np.array([entry.pooled if entry.pooled.size else np.zeros(dim) for entry in entries], "<f2"),
    }
    content = hdf5.serialise(arrays, {"format": FORMAT_VERSION})
    path = folder / f"{time.time_ns():020d}-{hashlib.sha256(content).hexdigest()[:16]}.h5"
    write_bytes(path, content)
    return path


def is_intact(path: Path) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16] == path.stem.rpartition("-")[2]
