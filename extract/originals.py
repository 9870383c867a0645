"""The file behind a stored video. A store may list any path, so a file counts only if it holds what was extracted.

A bucket is not even asked unless the user has named it: see ``core.s3``.
"""

from functools import lru_cache

from reelseek.core.errors import ReelseekError
from reelseek.core.places import File, file_at, is_remote
from reelseek.core.s3 import Stat, Unreachable
from reelseek.extract.media.footage import Footage, named_errors
from reelseek.extract.media.reading import open_source
from reelseek.extract.sampling import Sampling
from reelseek.extract.sources import content_fingerprint
from reelseek.store.feature import Feature
from reelseek.store.shard import Entry, Video
from reelseek.store.store import Store


class Unavailable(ReelseekError):
    """A video's file cannot be had. The message gives the path and the remedy."""


def holdings_of(store: Store, video_id: str) -> list[tuple[Entry, Feature]]:
    """A video's usable entries with their features, the one that knows most about the file first."""
    entries = [(feature.get(video_id), feature) for feature in store.all_features()]
    held = [(entry, feature) for entry, feature in entries if entry and entry.is_usable]
    if not held:
        raise Unavailable("No video with that id is in the store.")
    return sorted(held, key=lambda pair: (not pair[0].video.fingerprint, not pair[0].video.path))


def original_of(store: Store, video_id: str) -> Footage:
    entry, feature = holdings_of(store, video_id)[0]
    folder_fps = feature.identity.sampling.get("folder_fps", Sampling.folder_fps)
    footage = Footage(file_of(entry.video), folder_fps, entry.duration_seconds)
    return footage if footage.duration_seconds else measured(footage)


def file_of(video: Video) -> File:
    path = file_at(video.path)
    if not video.path:
        raise Unavailable(f"'{video.id}' was imported as vectors, without a file.")
    if not video.fingerprint:
        raise Unavailable(f"Nothing ties '{path}' to the vectors of '{video.id}'. Import them again, or extract it.")
    try:
        matches = _fingerprint(path, _version_of(path)) == video.fingerprint
    except Unreachable as error:
        raise Unavailable(f"Cannot open '{path}'. {error}") from error
    except OSError as error:
        remedy = "If it has moved" if is_remote(video.path) else "Plug in its disk or, if it has moved"
        remedy += ", run reelseek extract on its new folder."
        raise Unavailable(f"Cannot open '{path}': {error.strerror}. {remedy}") from error
    if not matches:
        raise Unavailable(f"'{path}' has changed since it was extracted. Run reelseek extract on it again.")
    return path


@lru_cache(64)
def measured(footage: Footage) -> Footage:
    """The same, with its length counted as extraction counts it."""
    with named_errors(footage):
        timeline = open_source(footage.path, footage.folder_fps).timeline
    return Footage(footage.path, footage.folder_fps, timeline.duration_seconds)


def _version_of(path: File) -> object:
    status = path.stat()
    return status if isinstance(status, Stat) else (status.st_ino, status.st_size, status.st_ctime_ns)


@lru_cache(4096)
def _fingerprint(path: File, _stamp: object) -> int | None:
    """Reading a pipe or a device might never end."""
    return content_fingerprint(path) if path.is_file() or path.is_dir() else None
