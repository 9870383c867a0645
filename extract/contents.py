"""Whether a file holds what a stored video held. Size and samples rule most out; only a whole checksum rules in."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cache

from reelseek.core import s3
from reelseek.core.files import SAMPLED_WHOLE_BYTES
from reelseek.core.places import file_at, gone_among, is_remote
from reelseek.extract.sources import content_checksum, content_fingerprint
from reelseek.store.library import Checksums
from reelseek.store.shard import IMPORTED, Video


def same_stamp(first: Video, second: Video) -> bool:
    return (first.path, first.size, first.mtime_ns) == (second.path, second.size, second.mtime_ns)


def same_content(first: Video, second: Video) -> bool:
    """Whether two stored records agree on the content, as far as they tell."""
    if first.fingerprint != second.fingerprint:
        return False
    if first.checksum and second.checksum:
        return first.checksum == second.checksum
    return _same_etag(first, second) or not (is_remote(first.path) and is_remote(second.path))


def _same_etag(first: Video, second: Video) -> bool:
    return is_remote(first.path) and is_remote(second.path) and s3.same_etag(first.mtime_ns, second.mtime_ns)


def is_described(video: Video) -> bool:
    """False of what the first release extracted, which has no checksum or date. A large object has no checksum."""
    return bool(video.checksum) or (is_remote(video.path) and video.mtime_ns != IMPORTED)


class Contents:
    """Reads each file at most once a run. ``checksums`` holds those already known, and gains the rest."""

    def __init__(self, checksums: Checksums) -> None:
        self.checksums = checksums
        self.fingerprint = cache(_fingerprint)
        self._is_gone: dict[str, bool] = {}

    def look_for(self, paths: Collection[str]) -> None:
        """Ask after many files at once, ahead of ``is_gone``."""
        gone = gone_among(path for path in paths if path not in self._is_gone)
        self._is_gone |= {path: path in gone for path in paths if path not in self._is_gone}

    def is_gone(self, video: Video) -> bool:
        """Whether it had a file, which is not there now."""
        self.look_for([video.path])
        return self._is_gone[video.path]

    def checksum(self, file: Video) -> int:
        """0 if the file cannot be read."""
        stamp = file.path, file.size, file.mtime_ns
        if stamp not in self.checksums:
            try:
                self.checksums[stamp] = content_checksum(file_at(file.path))
            except OSError:
                return 0
        return self.checksums[stamp]

    def holds(self, file: Video, held: Video) -> bool:
        if file.is_unread or file.size != held.size or held.mtime_ns == IMPORTED:
            return False
        if same_stamp(file, held):
            return True
        if not held.fingerprint or self.fingerprint(file.path) != held.fingerprint:
            return False
        # A rename keeps the time of the last edit, which is all that is asked of a file that stays put.
        if _same_etag(file, held) or (file.mtime_ns == held.mtime_ns and self.is_gone(held)):
            return True
        if held.checksum:
            return self.checksum(file) == held.checksum
        return self._holds_without_checksum(file, held)

    def _holds_without_checksum(self, file: Video, held: Video) -> bool:
        """The first release stored only the samples, as do large objects. They settle a small file, and a move."""
        is_out_of_reach = self.is_gone(held) or (is_remote(held.path) and not s3.is_trusted(held.path))
        if is_out_of_reach or (file.size <= SAMPLED_WHOLE_BYTES and file_at(file.path).is_file()):
            return True
        is_unchanged = file_at(held.path).stat().st_mtime_ns == held.mtime_ns
        return is_unchanged and self.checksum(file) == self.checksum(held) != 0

    def described(self, file: Video, like: Video) -> Video:
        """The record of a file that holds what ``like`` held. What that lacks is read from the file."""
        if like.checksum or (is_described(like) and is_remote(file.path)):
            return replace(like, id=file.id, path=file.path, size=file.size, mtime_ns=file.mtime_ns)
        from reelseek.extract.media.recorded import recorded_at
        from reelseek.extract.media.subtitles import holds_text_tracks

        recorded = recorded_at(file_at(file.path))
        date = recorded.isoformat(timespec="seconds") if recorded else ""
        file = replace(file, recorded=date, has_text_tracks=holds_text_tracks(file_at(file.path)))
        return replace(file, fingerprint=like.fingerprint, checksum=self.checksum(file))


def _fingerprint(path: str) -> int | None:
    try:
        return content_fingerprint(file_at(path))
    except OSError:
        return None


class Twins:
    """Finds the stored videos that held what a file holds."""

    def __init__(self, videos: Iterable[Video], contents: Contents) -> None:
        self._contents = contents
        self._by_size: dict[int, dict[int | None, list[Video]]] = defaultdict(dict)
        for video in videos:
            if video.fingerprint and not video.is_unread:
                self._by_size[video.size].setdefault(video.fingerprint, []).append(video)

    def alike(self, file: Video) -> list[Video]:
        """Those with the file's size and samples."""
        same_size = self._by_size.get(file.size)
        return same_size.get(file.fingerprint or self._contents.fingerprint(file.path), []) if same_size else []

    def of(self, file: Video) -> Iterator[Video]:
        return (video for video in self.alike(file) if self._contents.holds(file, video))
