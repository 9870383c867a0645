"""What a scan finds, on a disk or in a bucket. Of each file, only a hash stays in memory."""

import os
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from reelseek.core.arrays import Array, distinct, positions_in
from reelseek.core.errors import ReelseekError, abridge
from reelseek.core.files import PathLike, hash64
from reelseek.core.spool import Spool
from reelseek.extract.file_kinds import Reason
from reelseek.extract.words.subtitle_files import SubtitleFile
from reelseek.store.library import PassedOver, count_by_reason


class Found(NamedTuple):
    """A video file or folder of frames. ``name`` is its path below the folder it was added from."""

    name: str
    path: str
    size: int
    mtime_ns: int
    subtitle_files: tuple[SubtitleFile, ...] = ()

    def with_subtitles(self, files: tuple[SubtitleFile, ...]) -> "Found":
        return self._replace(subtitle_files=files) if files else self


class Share(NamedTuple):
    """One of ``parts`` disjoint shares of all videos, fixed by their paths."""

    number: int = 0
    parts: int = 1

    def has(self, path: str) -> bool:
        return self.parts == 1 or hash64(os.fsencode(path)) % self.parts == self.number


EVERYTHING = Share()


def _path_key(path: str) -> int:
    return xxh3_64_intdigest(os.fsencode(path))


def path_keys(paths: Iterable[str]) -> Array:
    return np.fromiter(map(_path_key, paths), np.uint64)


def stored_path_keys(column: Array) -> Array:
    return np.fromiter(map(xxh3_64_intdigest, column.tolist()), np.uint64, len(column))


class Survey:
    """What some sources hold. It yields the files of one share, once each, and knows the paths of all.

    Args:
        passed_over: It is read only after ``found``, so that a scan may add to it as it goes.
    """

    def __init__(
        self, found: Iterable[Found], passed_over: Iterable[PassedOver] = (), share: Share = EVERYTHING
    ) -> None:
        self.share, self._files = share, Spool[Found]()
        every, own = array("Q"), array("Q")
        for file in found:
            every.append(_path_key(file.path))
            if share.has(file.path):
                own.append(every[-1])
                self._files.append(file)
        self._keys, self._is_first = distinct(np.asarray(every)), _is_first(np.asarray(own))
        self.passed_over = [each for each in dict.fromkeys(passed_over) if each.path not in self]

    def __iter__(self) -> Iterator[Found]:
        return compress(self._files, self._is_first)

    def __len__(self) -> int:
        return int(np.count_nonzero(self._is_first))

    def __contains__(self, path: object) -> bool:
        return bool(self.has_keys(path_keys([str(path)]))[0])

    def has_keys(self, keys: Array) -> Array:
        """Which of some ``path_keys`` were found, in whichever share."""
        return positions_in(self._keys, keys) >= 0

    def require_videos(self, sources: Sequence[PathLike]) -> None:
        if len(self._keys):
            return
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in count_by_reason(self.passed_over).items())
        where = abridge([repr(str(source)) for source in sources])
        raise ReelseekError(f"No videos in {where}." + (f" Files passed over ({reasons})." if reasons else ""))


def _is_first(keys: Array) -> Array:
    is_first = np.ones(len(keys), bool)
    if len(distinct(keys)) < len(keys):
        is_first[:] = False
        is_first[np.unique(keys, return_index=True)[1]] = True
    return is_first


def without_proxies(videos: Iterable[Found], passed_over: list[PassedOver]) -> Iterator[Found]:
    """A file named like a proxy is one only if its original is there too. It is added to ``passed_over``."""
    stems, suspects = array("q"), Spool[Found]()
    for video in videos:
        if _stem_of_original(video.name):
            suspects.append(video)
        else:
            name = video.name.rpartition("/")[2]
            stems.append(hash(name.rpartition(".")[0] or name))
            yield video
    if suspects:
        wanted = np.fromiter((hash(_stem_of_original(video.name)) for video in suspects), np.int64)
        for video, is_proxy in zip(suspects, np.isin(wanted, np.asarray(stems)), strict=True):
            if is_proxy:
                passed_over.append(PassedOver(video.path, Reason.COPY.value))
            else:
                yield video


def _stem_of_original(name: str) -> str | None:
    """What a file would be the proxy of, as Premiere, Resolve and Sony's cameras name them."""
    folder, _, stem = name.rpartition(".")[0].rpartition("/")
    folder = folder.rpartition("/")[2].lower()
    if stem.lower().endswith(("_proxy", "-proxy", " proxy")):
        return stem[: -len("_proxy")]
    if folder == "sub" and stem.endswith("S03"):
        return stem.removesuffix("S03")
    return stem if folder in ("proxy", "proxies") else None
