"""The stored videos that bear on a batch of files, so that planning never loads them all."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from reelseek.core.arrays import Array, distinct, joined_ranges
from reelseek.core.names import without_video_suffix
from reelseek.core.places import REQUESTS_AT_ONCE
from reelseek.extract.contents import Contents
from reelseek.extract.found import Found, path_keys, stored_path_keys
from reelseek.store.feature import Feature, keys_of
from reelseek.store.shard import Video

_HALF = np.uint64(32)
_LOW_HALF = np.uint64(2**32 - 1)


class _Lookup:
    """From hashes to videos' keys. What is added is sorted by itself, and merged once it rivals what was there."""

    def __init__(self) -> None:
        self._tables: list[tuple[Array, Array]] = []

    def add(self, parts: list[tuple[Array, Array]]) -> None:
        while self._tables and len(self._tables[-1][0]) <= 2 * sum(len(hashes) for hashes, _ in parts):
            parts.append(self._tables.pop())
        hashes, keys = (np.concatenate(column) for column in zip(*parts, strict=True))
        parts.clear()
        order = np.argsort(hashes)
        hashes = hashes[order]
        self._tables.append((hashes, keys[order]))

    def keys_at(self, wanted: Array) -> Array:
        found, wanted = [np.empty(0, np.uint64)], distinct(wanted)
        for hashes, keys in self._tables:
            starts = hashes.searchsorted(wanted)
            found.append(keys[joined_ranges(starts, hashes.searchsorted(wanted, "right") - starts)])
        return distinct(np.concatenate(found))

    def has_any(self, lowest: Array, highest: Array) -> Array:
        found = np.zeros(len(lowest), bool)
        for hashes, _ in self._tables:
            found |= hashes.searchsorted(highest, "right") > hashes.searchsorted(lowest)
        return found


def _content_keys(sizes: Iterable[int] | Array, fingerprints: Iterable[int] | Array) -> Array:
    """The size leads, so that a file of a size that no video has need not be read."""
    return np.asarray(sizes, np.int64).astype(np.uint64) << _HALF | np.asarray(fingerprints, np.uint64) & _LOW_HALF


class StoredFiles:
    """Finds videos by path and by content, in 32 bytes an entry. Superseded entries count too, which does no harm."""

    def __init__(self) -> None:
        self.by_path, self.by_content = _Lookup(), _Lookup()
        self._shards_read: set[tuple[str, str]] = set()

    def catch_up(self, features: Sequence[Feature]) -> None:
        by_path, by_content = [], []
        for feature in features:
            for number, name in enumerate(feature.shards.names):
                if (feature.name, name) not in self._shards_read:
                    self._shards_read.add((feature.name, name))
                    videos = feature.shards[number].videos
                    keys, has_path, is_read = videos["key"], videos["path"] != b"", videos["fingerprint"] != 0
                    by_path.append((stored_path_keys(videos["path"][has_path]), keys[has_path]))
                    by_content.append((_content_keys(videos["size"], videos["fingerprint"])[is_read], keys[is_read]))
        if by_path:
            self.by_path.add(by_path)
            self.by_content.add(by_content)


class Held(NamedTuple):
    """What planning needs of one feature's entry."""

    video: Video
    status: int
    subtitles_stamp: int


def held_in(feature: Feature, keys: Array) -> dict[str, Held]:
    positions = feature.positions_of(keys)
    positions = positions[positions >= 0]
    facts = (feature.column(name, positions).tolist() for name in ("status", "subtitles_stamp"))
    return {each.video.id: each for each in map(Held, feature.videos(positions), *facts)}


class Nearby:
    """Some of a store's videos, failed ones included.

    Attributes:
        videos: By id. Of several features' records, the one of the newest file.
        held: By feature and id.
    """

    def __init__(self, features: Sequence[Feature]) -> None:
        self.features = features
        self.videos: dict[str, Video] = {}
        self.held: dict[str, dict[str, Held]] = {feature.name: {} for feature in features}
        self._ids_asked: set[str] = set()

    def load(self, keys: Array) -> None:
        for feature in self.features:
            held = held_in(feature, keys)
            self.held[feature.name] |= held
            for video, _, _ in held.values():
                other = self.videos.setdefault(video.id, video)
                if video.is_newer_than(other):
                    self.videos[video.id] = video

    def get(self, video_id: str) -> Video | None:
        """Of all the store."""
        if video_id not in self.videos and video_id not in self._ids_asked:
            self.load_ids([video_id])
        return self.videos.get(video_id)

    def load_ids(self, ids: list[str]) -> None:
        self._ids_asked.update(ids)
        self.load(keys_of(ids))

    def load_around(self, files: Sequence[Found], index: StoredFiles, contents: Contents) -> list[Found]:
        """Load the videos with the paths, names or contents of some files.

        Returns the new or changed files that have the size of some video.
        """
        index.catch_up(self.features)
        at_paths = index.by_path.keys_at(path_keys(file.path for file in files))
        self.load(at_paths)
        stamps = {(video.path, video.size, video.mtime_ns) for video in self.videos.values()}
        unknown = [file for file in files if (file.path, file.size, file.mtime_ns) not in stamps]
        lowest = _content_keys([file.size for file in unknown], [0] * len(unknown))
        alike = [unknown[n] for n in np.flatnonzero(index.by_content.has_any(lowest, lowest | _LOW_HALF)).tolist()]
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            read = [each or 0 for each in pool.map(contents.fingerprint, (file.path for file in alike))]
        sizes = [file.size for file in alike] + [video.size for video in self.videos.values()]
        fingerprints = read + [video.fingerprint for video in self.videos.values()]
        twins = index.by_content.keys_at(_content_keys(sizes, fingerprints))
        self.load(np.setdiff1d(twins, at_paths, assume_unique=True))
        self.load_ids([name for file in unknown for name in (file.name, without_video_suffix(file.name))])
        return alike
