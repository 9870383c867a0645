"""Finding the videos that a user points at."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from pathlib import Path

from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike, checksum, fingerprint, hash64, sampled_spans
from reelseek.core.names import VIDEO_SUFFIXES, suffix_of
from reelseek.core.objects import S3Object
from reelseek.core.places import File, accept_named, is_folder, is_remote, real_path, without_query
from reelseek.extract import frame_folders
from reelseek.extract.bucket_scan import scan_bucket
from reelseek.extract.file_kinds import Reason, head_of, is_animation, why_not_a_video, why_not_enter
from reelseek.extract.found import EVERYTHING, Found, Share, Survey, without_proxies
from reelseek.extract.frame_folders import frame_files, frame_names, is_image
from reelseek.extract.path_lists import LIST_SUFFIXES, listed_videos
from reelseek.extract.words.subtitle_files import SubtitleFile, is_subtitle_name, subtitles_among
from reelseek.store.library import PassedOver

_MOST_FILES_COUNTED = 1000
_FOLDERS_SAMPLED = 5

_Subtitles = dict[str, tuple[SubtitleFile, ...]]


def survey(sources: Sequence[PathLike], *, lenient: bool = False, share: Share = EVERYTHING) -> Survey:
    """Every video in some files, folders, lists of paths and buckets, once each however many links lead to it.

    With ``lenient``, a source may be gone, as on an unplugged disk, and so may the paths in a list.
    """
    passed_over: list[PassedOver] = []
    subtitles_in = cache(_subtitles_in)

    def videos_in(source: PathLike) -> Iterator[Found]:
        if is_remote(source):
            yield from _in_bucket(str(source), lenient, passed_over)
            return
        named, objects = _named_by(Path(source).expanduser(), lenient)
        yield from objects
        walk = _Walk(passed_over, share)
        for name, path in named:
            yield from walk.videos_at(
                name, str(path.resolve()), subtitles_in(path.absolute().parent).get(path.name, ())
            )

    return Survey(chain.from_iterable(map(videos_in, sources)), passed_over, share)


def _in_bucket(source: str, lenient: bool, passed_over: list[PassedOver]) -> Iterable[Found]:
    accept_named(source)
    videos = scan_bucket(real_path(source), passed_over)
    if videos is None and not lenient:
        raise ReelseekError(f"No such object or prefix: '{without_query(source)}'.")
    return videos or ()


def _named_by(source: Path, lenient: bool) -> tuple[list[tuple[str, Path]], list[Found]]:
    """The names and paths that a source on disk stands for, and any objects that it lists."""
    if not source.exists():
        if lenient:
            return [], []
        raise ReelseekError(f"No such file or folder: '{source}'.")
    if not source.is_dir() and suffix_of(source.name) in LIST_SUFFIXES:
        return listed_videos(source, lenient)
    return [("" if source.is_dir() else source.name, source)], []


def _subtitles_in(folder: Path) -> _Subtitles:
    """For videos that are named one by one, and whose folder no scan lists."""
    try:
        names = [item.name for item in os.scandir(folder)]
    except OSError:
        return {}
    others = (name for name in names if not is_subtitle_name(name))
    return subtitles_among(others, (str(folder / name) for name in names if is_subtitle_name(name)))


def find_videos(sources: Sequence[PathLike]) -> list[Found]:
    """The videos of a ``survey``, of which there must be some."""
    surveyed = survey(sources)
    surveyed.require_videos(sources)
    return list(surveyed)


def content_fingerprint(path: File) -> int:
    """Recognises a video wherever it moves. A folder of frames is known by some of them."""
    if isinstance(path, S3Object):
        path.expect(sampled_spans(path.stat().st_size))
    if not is_folder(path):
        return fingerprint(path)
    frames = frame_files(path)
    return hash64(repr([len(frames), *map(fingerprint, frames[:: len(frames) // 4 + 1])]).encode())


def is_costly_to_read(path: File) -> bool:
    """A large object is not downloaded just for a checksum. Its ETag stands in."""
    return isinstance(path, S3Object) and path.is_large


def content_checksum(path: File, tick: Callable[[], None] = lambda: None) -> int:
    """Proves that a video is the same, by reading all of it."""
    return checksum(frame_files(path) if is_folder(path) else [path], tick)


def _stamped(name: str, path: str) -> Found:
    try:
        status = os.stat(path)  # noqa: PTH116 - pathlib would double the time of a large scan
    except OSError:
        return Found(name, path, -1, 0)  # The decoder meets the same error, and records it.
    return Found(name, path, status.st_size if stat.S_ISREG(status.st_mode) else -1, status.st_mtime_ns)


@dataclass(frozen=True)
class _Images:
    """The images in one folder: the real path of each by name, and those that are a numbered sequence."""

    folder: str
    prefix: str
    paths: dict[str, str]
    frames: list[str]

    def look_like_frames(self) -> bool:
        return frame_folders.look_like_frames(Path(self.folder), self.frames)


class _Walk:
    """One source's walk. What the user named is always taken; what lies below it must earn its place."""

    def __init__(self, passed_over: list[PassedOver], share: Share) -> None:
        self.passed_over, self._share = passed_over, share
        self._visited: set[str] = set()
        self._count = 0

    def videos_at(self, name: str, path: str, subtitle_files: tuple[SubtitleFile, ...]) -> Iterator[Found]:
        if Path(path).is_dir():
            yield from without_proxies(self._below(path, f"{name}/" if name else ""), self.passed_over)
        else:
            yield self._file(name, path).with_subtitles(subtitle_files)

    def _file(self, name: str, path: str) -> Found:
        """Of another share's file only the path is needed, which spares a shared disk the question."""
        self._count += 1
        return _stamped(name, path) if self._share.has(path) else Found(name, path, 0, 0)

    def _below(self, folder: str, prefix: str) -> Iterator[Found]:
        before = self._count
        images = yield from self._walk(folder, prefix)
        if images and self._count == before:
            yield self._frames(images)
        elif images:
            yield from self._judge([images])

    def _walk(self, folder: str, prefix: str) -> Generator[Found, None, _Images | None]:
        """The videos below a folder. Its own numbered images are returned, for the caller to judge."""
        if folder in self._visited:
            return None
        self._visited.add(folder)
        try:
            # Links go last, so that a video is named by its real place where it has one.
            items = sorted(os.scandir(folder), key=lambda item: (item.is_symlink(), item.name))
        except OSError:
            self._count += 1
            yield Found(prefix.rstrip("/") or Path(folder).name, folder, -1, 0)
            return None
        taken, image_paths, others = self._sort_out(items)
        videos = [name for name, _, is_subfolder in taken if not is_subfolder]
        subtitle_files, below = subtitles_among(videos, others), []
        for name, path, is_subfolder in taken:
            if not is_subfolder:
                yield self._file(prefix + name, path).with_subtitles(subtitle_files.get(name, ()))
            elif images := (yield from self._walk(path, f"{prefix}{name}/")):
                below.append(images)
        used = {file.path for files in subtitle_files.values() for file in files}
        self._pass_over_files(folder, [path for path in others if path not in used], Reason.OTHER)
        yield from self._judge(below)
        images = _Images(folder, prefix, image_paths, [] if videos else frame_names(list(image_paths)))
        if images.frames and not is_animation(image_paths[images.frames[0]]):
            return images
        yield from self._animations(images)
        return None

    def _sort_out(self, items: list[os.DirEntry[str]]) -> tuple[list[tuple[str, str, bool]], dict[str, str], list[str]]:
        """The videos and folders to take, each with whether it is a folder; the images by name; and other files."""
        taken, image_paths, others = [], {}, []
        for item in items:
            path = os.path.realpath(item.path) if item.is_symlink() else item.path
            if os.path.isdir(path) if item.is_symlink() else item.is_dir():  # noqa: PTH112
                if reason := why_not_enter(item.name):
                    self._pass_over_folder(path, reason)
                else:
                    taken.append((item.name, path, True))
            elif item.name[0] == ".":
                if suffix_of(item.name) in VIDEO_SUFFIXES:
                    self.passed_over.append(PassedOver(item.path, Reason.HIDDEN.value))
            elif is_image(item.name):
                image_paths[item.name] = path
            elif (reason := why_not_a_video(item.name, partial(head_of, path))) is Reason.OTHER:
                others.append(item.path)
            elif reason:
                self.passed_over.append(PassedOver(item.path, reason.value))
            else:
                taken.append((item.name, path, False))
        return taken, image_paths, others

    def _judge(self, siblings: Sequence[_Images]) -> Iterator[Found]:
        """Take the folders that clearly hold frames. In a data set, a sample speaks for all that are named alike."""
        alike: dict[str, list[_Images]] = defaultdict(list)
        for images in siblings:
            if frame_folders.named_like_pictures(images.frames):
                yield from self._animations(images)
            elif frame_folders.named_like_frames(images.prefix + images.frames[0]):
                yield self._frames(images)
            else:
                alike[frame_folders.pattern_of(images.frames[0])].append(images)
        for group in alike.values():
            step = len(group) // _FOLDERS_SAMPLED
            sample = group[::step][:_FOLDERS_SAMPLED] if step else []
            is_data_set = len([images for images in sample if images.look_like_frames()]) > _FOLDERS_SAMPLED / 2
            for images in group:
                if is_data_set or images.look_like_frames():
                    yield self._frames(images)
                else:
                    yield from self._animations(images)

    def _frames(self, images: _Images) -> Found:
        self._count += 1
        stamps = [_stamped(name, f"{images.folder}/{name}") for name in images.frames]
        size, mtime_ns = sum(stamp.size for stamp in stamps), max(stamp.mtime_ns for stamp in stamps)
        return Found(images.prefix.rstrip("/") or Path(images.folder).name, images.folder, size, mtime_ns)

    def _animations(self, images: _Images) -> Iterator[Found]:
        stills = []
        for name, path in images.paths.items():
            if is_animation(path):
                yield self._file(images.prefix + name, path)
            else:
                stills.append(path)
        self._pass_over_files(images.folder, stills, Reason.PICTURE)

    def _pass_over_files(self, folder: str, paths: Sequence[str], reason: Reason) -> None:
        if paths:
            self.passed_over.append(PassedOver(paths[0] if len(paths) == 1 else folder, reason.value, len(paths)))

    def _pass_over_folder(self, folder: str, reason: Reason) -> None:
        """Snapshots can hold the library many times over, so counting stops early."""
        count = 0
        for _, _, files in os.walk(folder):
            count += len(files)
            if count >= _MOST_FILES_COUNTED:
                break
        if count:
            self.passed_over.append(PassedOver(folder, reason.value, count))
