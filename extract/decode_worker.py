"""The process that decodes. It is apart so that a file that hangs or crashes FFmpeg costs only that file."""

import os
import pickle
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from reelseek.core import s3
from reelseek.core.arrays import Array
from reelseek.core.errors import first_line
from reelseek.core.places import File, file_at, is_remote
from reelseek.extract.media.containers import may_pass
from reelseek.extract.media.reading import Request, Source, cameras_of, open_source, read_cameras
from reelseek.extract.media.video_file import VideoFile
from reelseek.extract.sources import content_checksum, content_fingerprint, is_costly_to_read
from reelseek.store.shard import Video

FRESH_EVERY_ROWS = 32
"""Rows at multiples of this are always encoded, so a run resumed at one gives the same vectors."""

_REPEAT_MEAN_LEVELS = 0.25
_REPEAT_PEAK_LEVELS = 8


class AnyJob(Protocol):
    """Work on one file. It is pickled, as is all that it sends."""

    @property
    def path(self) -> str: ...

    def run(self, send: Callable[[Any], None], tick: Callable[[], None]) -> "Ended": ...


@dataclass(frozen=True)
class Job:
    """``shortcuts`` allows early scaling and reusing the vector of a repeated frame."""

    path: str
    requests: dict[str, Request]
    shortcuts: bool = True
    threads: int = 1
    gpu: str | None = None

    def run(self, send: Callable[[Any], None], tick: Callable[[], None]) -> "Ended":
        return decode(self, send, tick)


@dataclass(frozen=True)
class Opened:
    duration_seconds: float
    fingerprint: int
    checksum: int
    recorded: str
    has_text_tracks: bool

    def described(self, video: Video) -> Video:
        return replace(
            video,
            fingerprint=self.fingerprint,
            checksum=self.checksum,
            recorded=self.recorded,
            has_text_tracks=self.has_text_tracks,
        )


@dataclass(frozen=True)
class Sample:
    """One row's input. ``pixels`` is ``None`` if it repeats the row before."""

    feature: str
    seconds: float
    pixels: Array | None


@dataclass(frozen=True)
class Ended:
    """``cause`` says what went wrong, if anything.

    Attributes:
        passing: The file itself may be sound.
        cut_off: The trouble was in fetching it, so what was read is not kept as if it were all that can be.
        unreachable: Its bucket gave no answer, and may give none for the next video either.
    """

    cause: str = ""
    passing: bool = False
    cut_off: bool = False
    unreachable: bool = False


Message = Opened | Sample | Ended


def repeats(pixels: Array, earlier: Array) -> bool:
    """Whether two pictures differ by no more than compression noise, anywhere."""
    if np.abs(pixels[::32].astype(np.int16) - earlier[::32]).max() > _REPEAT_PEAK_LEVELS:
        return False
    change = np.abs(pixels.astype(np.int16) - earlier)
    return bool(change.mean() <= _REPEAT_MEAN_LEVELS and change.max() <= _REPEAT_PEAK_LEVELS)


def _is_special(path: Path) -> bool:
    """Reading a pipe or a device might never end."""
    return path.exists() and not (path.is_file() or path.is_dir())


def opened(path: File, cameras: Sequence[tuple[Source, float]], tick: Callable[[], None]) -> Opened:
    main = cameras[0][0]
    recorded = main.recorded if isinstance(main, VideoFile) else None
    return Opened(
        duration_seconds=max(delay + camera.timeline.duration_seconds for camera, delay in cameras),
        fingerprint=content_fingerprint(path),
        checksum=0 if is_costly_to_read(path) else content_checksum(path, tick),
        recorded=recorded.isoformat(timespec="seconds") if recorded else "",
        has_text_tracks=isinstance(main, VideoFile) and main.has_text_tracks,
    )


def decode(job: Job, send: Callable[[Message], None], tick: Callable[[], None]) -> Ended:
    path = file_at(job.path)
    folder_fps = next(iter(job.requests.values())).sampling.folder_fps
    source = open_source(path, folder_fps, threads=job.threads, gpu=job.gpu, tick=tick)
    cameras = cameras_of(source)
    send(opened(path, cameras, tick))
    encoded: dict[str, Array] = {}
    rows = {name: request.first_row for name, request in job.requests.items()}
    for name, seconds, pixels in read_cameras(cameras, job.requests, scale_early=job.shortcuts):
        if job.shortcuts and rows[name] % FRESH_EVERY_ROWS and repeats(pixels, encoded[name]):
            send(Sample(name, seconds, None))
        else:
            send(Sample(name, seconds, pixels))
            encoded[name] = pixels
        rows[name] += 1
    return Ended(next((camera.damage for camera, _ in cameras if camera.damage), ""))


def _guarded(job: AnyJob, send: Callable[[Message], None], tick: Callable[[], None]) -> Ended:
    return _from_bucket(job, send, tick) if is_remote(job.path) else _from_disk(job, send, tick)


def _from_bucket(job: AnyJob, send: Callable[[Message], None], tick: Callable[[], None]) -> Ended:
    s3.trust_bucket(job.path)  # The driver has checked that its user named it.
    try:
        return job.run(send, tick)
    except Exception as error:
        passing = may_pass(error)
        return Ended(_cause(error), passing, cut_off=passing, unreachable=isinstance(error, s3.Unreachable))


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or first_line(error)


def _from_disk(job: AnyJob, send: Callable[[Message], None], tick: Callable[[], None]) -> Ended:
    """After any trouble the file is read again, since a disk that has gone looks like a file cut short."""
    if _is_special(Path(job.path)):
        return Ended("not a regular file")
    try:
        ended = job.run(send, tick)
    except Exception as error:
        ended = Ended(_cause(error), passing=may_pass(error))
    try:
        if ended.cause:
            content_fingerprint(Path(job.path))
    except OSError as error:
        return Ended(_cause(error), passing=True)
    return ended


def main() -> None:
    # Whatever a library prints must not land among the messages.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    last_sent = time.monotonic()

    def send(message: Message | None) -> None:
        nonlocal last_sent
        pickle.dump(message, replies, protocol=5)
        replies.flush()
        last_sent = time.monotonic()

    def tick() -> None:
        if time.monotonic() - last_sent > 1:
            send(None)

    s3.wait_out_outages(tick)
    send(None)  # Tells the pool that the imports worked.
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        send(_guarded(pickle.load(sys.stdin.buffer), send, tick))
