"""Finding the videos that a user points at."""

import itertools
import os
import re
import stat
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from reelseek.core.errors import ReelseekError, abridge
from reelseek.core.files import PathLike, fingerprint, hash64
from reelseek.core.names import VIDEO_SUFFIXES, suffix_of
from reelseek.core.tables import read_list

_IMAGE_SUFFIXES = ("jpg", "jpeg", "png", "bmp", "webp", "tif", "tiff", "avif", "heic", "heif")
_LIST_SUFFIXES = ("txt", "lst", "list", "csv", "tsv", "json", "jsonl", "ndjson", "parquet", "xlsx")
_PATH_HEADINGS = ("video_path", "file_path", "paths", "file", "filename", "video", "videos", "FullName")
# Hidden by the systems that make them, though not by a dot: deleted files, and a NAS's own transcodes.
_SYSTEM_FOLDERS = frozenset(
    ("lost+found", "$RECYCLE.BIN", "$Recycle.Bin", "System Volume Information", "@eaDir", "#recycle")
)
_NUMBERED = re.compile(r"(.*?)(\d+)\.\w+")
_CAMERA_PHOTO = re.compile(r"[A-Z_][A-Z0-9_]{3}\d{4}\.\w+|(IMG|PXL)_20\d{6}\d*\.\w+|IMG-\d{8}-WA\d+\.\w+")
_DATE = re.compile(r"20\d\d[-_.]?[01]\d[-_.]?[0-3]\d")
_WIDEST_FRAME_STEP = 60


@dataclass(frozen=True, slots=True)
class Found:
    """A video file or folder of frames. ``name`` is its path below the folder it was added from."""

    name: str
    path: str
    size: int
    mtime_ns: int


def is_image(name: str) -> bool:
    return suffix_of(name) in _IMAGE_SUFFIXES


def frame_files(folder: Path) -> list[Path]:
    """A folder's frames in numeric order, or nothing if its images are not one numbered sequence."""
    return [folder / name for name in _frame_names([path.name for path in folder.iterdir()])]


def content_fingerprint(path: Path) -> int:
    """Recognises a video wherever it moves. A folder of frames is known by some of them."""
    if not path.is_dir():
        return fingerprint(path)
    frames = frame_files(path)
    return hash64(repr([len(frames), *map(fingerprint, frames[:: len(frames) // 4 + 1])]).encode())


def _frame_names(names: Sequence[str]) -> list[str]:
    matches = [_NUMBERED.fullmatch(name) for name in names if is_image(name) and name[0] != "."]
    numbered = [(match[1], int(match[2]), match[0]) for match in matches if match]
    # A stray cover picture does not spoil a sequence.
    if len(numbered) < max(2, 0.9 * len(matches)) or len({prefix for prefix, _, _ in numbered}) > 1:
        return []
    return [name for _, _, name in sorted(numbered)]


def _are_photographs(names: Sequence[str]) -> bool:
    """Cameras number photographs as frames are numbered, or end their names in the time of day."""
    if _CAMERA_PHOTO.fullmatch(names[0]):
        return True
    if not _DATE.search(names[0]):
        return False
    numbers = [int(match[2]) for match in map(_NUMBERED.fullmatch, names) if match]
    return statistics.median(b - a for a, b in itertools.pairwise(numbers)) > _WIDEST_FRAME_STEP


def find_videos(sources: Sequence[PathLike]) -> list[Found]:
    """Every video in some files, folders and lists of paths, once each however many links lead to it."""
    found: dict[str, Found] = {}
    for source in (Path(source).expanduser() for source in sources):
        if not source.exists():
            raise ReelseekError(f"No such file or folder: '{source}'.")
        is_list = not source.is_dir() and suffix_of(source.name) in _LIST_SUFFIXES
        for video in _listed(source) if is_list else _below(source):
            found.setdefault(video.path, video)
    if not found:
        raise ReelseekError(f"No videos in {abridge([repr(str(source)) for source in sources])}.")
    return list(found.values())


def _below(source: Path) -> Iterator[Found]:
    real = source.resolve()
    if source.is_dir():
        yield from _walk(str(real), "", set())
    else:
        yield _stamped(source.name, str(real))


def _stamped(name: str, path: str) -> Found:
    try:
        status = os.stat(path)  # noqa: PTH116 - pathlib would double the time of a large scan
    except OSError:
        return Found(name, path, -1, 0)  # The decoder meets the same error, and records it.
    return Found(name, path, status.st_size if stat.S_ISREG(status.st_mode) else -1, status.st_mtime_ns)


def _walk(folder: str, prefix: str, visited: set[str]) -> Iterator[Found]:
    if folder in visited:
        return
    visited.add(folder)
    try:
        visible = [item for item in os.scandir(folder) if item.name[0] != "." and item.name not in _SYSTEM_FOLDERS]
    except OSError:
        yield Found(prefix.rstrip("/") or Path(folder).name, folder, -1, 0)
        return
    has_videos = has_videos_below = False
    # Links go last, so that a video is named by its real place where it has one.
    for item in sorted(visible, key=lambda item: (item.is_symlink(), item.name)):
        path = os.path.realpath(item.path) if item.is_symlink() else item.path
        if os.path.isdir(path) if item.is_symlink() else item.is_dir():  # noqa: PTH112
            for video in _walk(path, f"{prefix}{item.name}/", visited):
                has_videos_below = True
                yield video
        elif suffix_of(item.name) in VIDEO_SUFFIXES:
            has_videos = True
            yield _stamped(prefix + item.name, path)
    frames = [] if has_videos else _frame_names([item.name for item in visible])
    # Photographs are a video only if the user points straight at them.
    if frames and not ((prefix or has_videos_below) and _are_photographs(frames)):
        stamps = [_stamped(name, f"{folder}/{name}") for name in frames]
        size, mtime_ns = sum(stamp.size for stamp in stamps), max(stamp.mtime_ns for stamp in stamps)
        yield Found(prefix.rstrip("/") or Path(folder).name, folder, size, mtime_ns)


def listed_path(listing: Path, entry: str) -> Path | None:
    """The file that a list means, if it exists: relative to the list's folder, or else to the working directory."""
    spellings = [os.path.expanduser(text) for text in (entry, entry.replace("\\", "/"))]  # noqa: PTH111
    places = (base / path for path in spellings for base in (listing.parent, Path()))
    return next((place for place in places if os.path.exists(place)), None)  # noqa: PTH110


def _listed(listing: Path) -> Iterator[Found]:
    paths, missing = list[Path](), list[str]()
    for entry in read_list(listing, "path", _PATH_HEADINGS):
        if entry.startswith("#"):
            continue
        if path := listed_path(listing, entry):
            paths.append(Path(os.path.abspath(path)))  # noqa: PTH100
        elif paths or missing or "/" in entry or suffix_of(entry) in VIDEO_SUFFIXES:
            missing.append(entry)  # Anything else before the first path is a title.
    if missing:
        raise ReelseekError(f"'{listing}' lists paths that do not exist: {abridge(missing)}.")
    if paths:
        root = Path(os.path.commonpath([path.parent for path in paths]))
        visited: set[str] = set()
        for path in paths:
            name, real = path.relative_to(root).as_posix(), str(path.resolve())
            yield from _walk(real, f"{name}/", visited) if path.is_dir() else [_stamped(name, real)]
