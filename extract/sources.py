"""Finding the videos that a user points at."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike, checksum, fingerprint, hash64, sampled_spans
from reelseek.core.names import VIDEO_SUFFIXES, suffix_of
from reelseek.core.objects import S3Object
from reelseek.core.places import File, accept_named, is_folder, is_remote, real_path, without_query
from reelseek.extract import frame_folders
from reelseek.extract.bucket_scan import scan_bucket
from reelseek.extract.file_kinds import Reason, head_of, is_animation, why_not_a_video, why_not_enter
from reelseek.extract.found import Found, Survey, without_proxies
from reelseek.extract.frame_folders import frame_files, frame_names, is_image
from reelseek.extract.path_lists import LIST_SUFFIXES, listed_videos
from reelseek.extract.words.subtitle_files import SubtitleFile, is_subtitle_name, subtitles_among
from reelseek.store.library import PassedOver

_MOST_FILES_COUNTED = 1000
_FOLDERS_SAMPLED = 5

_Subtitles = dict[str, tuple[SubtitleFile, ...]]


def survey(sources: Sequence[PathLike], *, lenient: bool = False) -> Survey:
    """Every video in some files, folders, lists of paths and buckets, once each however many links lead to it.

    With ``lenient``, a source may be gone, as on an unplugged disk, and so may the paths in a list.
    """
    found: dict[str, Found] = {}
    passed_over: dict[PassedOver, None] = {}
    subtitles_in = cache(_subtitles_in)
    for source in sources:
        scan = _in_bucket(str(source), lenient) if is_remote(source) else _on_disk(source, lenient, subtitles_in)
        for video in scan.found:
            found.setdefault(video.path, video)
        passed_over |= dict.fromkeys(scan.passed_over)
    return Survey(list(found.values()), [each for each in passed_over if each.path not in found])


def _in_bucket(source: str, lenient: bool) -> Survey:
    accept_named(source)
    scan = scan_bucket(real_path(source))
    if scan is None and not lenient:
        raise ReelseekError(f"No such object or prefix: '{without_query(source)}'.")
    return scan or Survey()


def _on_disk(given: PathLike, lenient: bool, subtitles_in: Callable[[Path], _Subtitles]) -> Survey:
    source, scan = Path(given).expanduser(), _Scan()
    if not source.exists():
        if lenient:
            return Survey()
        raise ReelseekError(f"No such file or folder: '{source}'.")
    named = [("" if source.is_dir() else source.name, source)]
    if not source.is_dir() and suffix_of(source.name) in LIST_SUFFIXES:
        named, scan.found = listed_videos(source, lenient)
    for name, path in named:
        scan.add(name, str(path.resolve()), subtitles_in(path.absolute().parent).get(path.name, ()))
    return Survey(scan.found, scan.passed_over)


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
    return surveyed.found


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


class _Scan:
    """One source's walk. What the user named is always taken; what lies below it must earn its place."""

    def __init__(self) -> None:
        self.found: list[Found] = []
        self.passed_over: list[PassedOver] = []
        self._visited: set[str] = set()

    def add(self, name: str, path: str, subtitle_files: tuple[SubtitleFile, ...]) -> None:
        if not Path(path).is_dir():
            self.found.append(_stamped(name, path).with_subtitles(subtitle_files))
            return
        start = len(self.found)
        images = self._walk(path, f"{name}/" if name else "")
        if images and len(self.found) == start:
            self._take_frames(images)
        elif images:
            self._judge([images])
        self.found[start:] = without_proxies(self.found[start:], self.passed_over)

    def _walk(self, folder: str, prefix: str) -> _Images | None:
        """Take the videos below a folder. Its own numbered images are left for the caller to judge."""
        if folder in self._visited:
            return None
        self._visited.add(folder)
        try:
            # Links go last, so that a video is named by its real place where it has one.
            items = sorted(os.scandir(folder), key=lambda item: (item.is_symlink(), item.name))
        except OSError:
            self.found.append(Found(prefix.rstrip("/") or Path(folder).name, folder, -1, 0))
            return None
        image_paths, others, below, videos = {}, [], [], {}
        for item in items:
            path = os.path.realpath(item.path) if item.is_symlink() else item.path
            if os.path.isdir(path) if item.is_symlink() else item.is_dir():  # noqa: PTH112
                if reason := why_not_enter(item.name):
                    self._pass_over_folder(path, reason)
                elif images := self._walk(path, f"{prefix}{item.name}/"):
                    below.append(images)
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
                videos[item.name] = len(self.found)
                self.found.append(_stamped(prefix + item.name, path))
        self._pass_over_files(folder, self._take_subtitles(videos, others), Reason.OTHER)
        self._judge(below)
        images = _Images(folder, prefix, image_paths, [] if videos else frame_names(list(image_paths)))
        if images.frames and not is_animation(image_paths[images.frames[0]]):
            return images
        self._take_animations(images)
        return None

    def _take_subtitles(self, videos: dict[str, int], others: Sequence[str]) -> list[str]:
        """Give a folder's videos, whose places in ``found`` are given by name, their subtitles. Returns the rest."""
        taken = set[str]()
        for name, files in subtitles_among(videos, others).items():
            self.found[videos[name]] = self.found[videos[name]].with_subtitles(files)
            taken.update(file.path for file in files)
        return [path for path in others if path not in taken]

    def _judge(self, siblings: Sequence[_Images]) -> None:
        """Take the folders that clearly hold frames. In a data set, a sample speaks for all that are named alike."""
        alike: dict[str, list[_Images]] = defaultdict(list)
        for images in siblings:
            if frame_folders.named_like_pictures(images.frames):
                self._take_animations(images)
            elif frame_folders.named_like_frames(images.prefix + images.frames[0]):
                self._take_frames(images)
            else:
                alike[frame_folders.pattern_of(images.frames[0])].append(images)
        for group in alike.values():
            step = len(group) // _FOLDERS_SAMPLED
            sample = group[::step][:_FOLDERS_SAMPLED] if step else []
            is_data_set = len([images for images in sample if images.look_like_frames()]) > _FOLDERS_SAMPLED / 2
            for images in group:
                if is_data_set or images.look_like_frames():
                    self._take_frames(images)
                else:
                    self._take_animations(images)

    def _take_frames(self, images: _Images) -> None:
        stamps = [_stamped(name, f"{images.folder}/{name}") for name in images.frames]
        size, mtime_ns = sum(stamp.size for stamp in stamps), max(stamp.mtime_ns for stamp in stamps)
        self.found.append(Found(images.prefix.rstrip("/") or Path(images.folder).name, images.folder, size, mtime_ns))

    def _take_animations(self, images: _Images) -> None:
        stills = []
        for name, path in images.paths.items():
            if is_animation(path):
                self.found.append(_stamped(images.prefix + name, path))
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
