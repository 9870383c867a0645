"""Folders of numbered images: which files are the frames, and whether they are a video at all."""

import itertools
import re
import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from reelseek.core.arrays import Array
from reelseek.core.names import suffix_of

FILM_SUFFIXES = ("exr", "dpx")
"""Formats for single frames of film, which only FFmpeg reads."""

_USUAL_SUFFIXES = ("jpg", "jpeg", "png", "bmp", "webp", "tif", "tiff", "avif", "heic", "heif")
_IMAGE_SUFFIXES = frozenset((*_USUAL_SUFFIXES, *FILM_SUFFIXES, "apng", "jfif", "jp2", "ppm", "pgm", "tga"))
_NUMBER = re.compile(r"\d+")
_DERIVED = re.compile(r"(?<![a-z])(flow|depth|disp|disparity|mask|seg|label|normal|alpha|thumb)s?(?![a-z])", re.I)
_CAMERA_PHOTO = re.compile(r"[A-Z_][A-Z0-9_]{3}\d{4}\.\w+|(IMG|PXL)_20\d{6}.*|IMG-\d{8}-WA\d+\.\w+")
_PICTURE_WORD = re.compile(r"(?<![a-z])(scan|page|slide|fanart|backdrop|poster|cover|photo)s?(?![a-z])", re.I)
_FRAMES_WORD = re.compile(r"(^|[/_.-])(raw)?frames?([/_.\d-]|$)", re.I)
_DATE = re.compile(r"20\d\d[-_.]?[01]\d[-_.]?[0-3]\d")
_WIDEST_FRAME_STEP = 60
_STRAY_SHARE = 0.1
_LEAST_FRAMES = 10
_PAIRS_COMPARED = 7
_LEAST_CORRELATION = 0.6
_SCANNER_DPI = 140


def is_image(name: str) -> bool:
    return suffix_of(name) in _IMAGE_SUFFIXES


def frame_files(folder: Path) -> list[Path]:
    """A folder's frames in numeric order, or nothing if its images are not one numbered sequence."""
    return [folder / name for name in frame_names([path.name for path in folder.iterdir()])]


def frame_names(names: Sequence[str]) -> list[str]:
    """The one numbered sequence among some file names. Optical flow, masks and the like give way to the pictures."""
    images = [name for name in names if is_image(name) and name[0] != "."]
    pictures = [name for name in images if not _DERIVED.search(name)]
    if len(pictures) > _STRAY_SHARE * len(images):
        images = pictures
    return _sequence([name for name in images if suffix_of(name) in _USUAL_SUFFIXES]) or _sequence(images)


def _sequence(names: Sequence[str]) -> list[str]:
    """The names that differ only in one number, if nearly all do: a stray cover does not spoil a sequence."""
    by_pattern: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    for name in names:
        stem = name.rpartition(".")[0]
        for number in _NUMBER.finditer(stem):
            by_pattern[stem[: number.start()], stem[number.end() :]].append((int(number[0]), name))
    longest = max(by_pattern.values(), key=len, default=[])
    return [name for _, name in sorted(longest)] if len(longest) >= max(2, (1 - _STRAY_SHARE) * len(names)) else []


def pattern_of(name: str) -> str:
    """What the frames of one data set's videos have in common."""
    return _NUMBER.sub("#", name)


def named_like_pictures(frames: Sequence[str]) -> bool:
    """Cameras and scanners number pictures as frames are numbered, or end their names in the time of day."""
    if _CAMERA_PHOTO.fullmatch(frames[0]) or _PICTURE_WORD.search(frames[0]):
        return True
    if not _DATE.search(frames[0]):
        return False
    numbers = [int(_NUMBER.findall(name.rpartition(".")[0])[-1]) for name in frames]
    return statistics.median(b - a for a, b in itertools.pairwise(numbers)) > _WIDEST_FRAME_STEP


def named_like_frames(first_frame: str) -> bool:
    """Whether a path such as ``rawframes/a/1.jpg`` or ``a/frame1.png`` says what it is."""
    return bool(_FRAMES_WORD.search(first_frame)) or suffix_of(first_frame) in FILM_SUFFIXES


def look_like_frames(folder: Path, frames: Sequence[str]) -> bool:
    """Whether there are enough images for a video, and most of some neighbouring pairs show the same scene."""
    if len(frames) < _LEAST_FRAMES:
        return False
    starts = np.linspace(0, len(frames) - 2, _PAIRS_COMPARED).astype(int).tolist()
    alike = [start for start in starts if _are_neighbours(folder / frames[start], folder / frames[start + 1])]
    return len(alike) > len(starts) / 2


def _are_neighbours(first: Path, second: Path) -> bool:
    try:
        with Image.open(first) as one, Image.open(second) as other:
            photographed = ExifTags.Base.Make in one.getexif()
            scanned = one.info.get("dpi", (0, 0))[0] > _SCANNER_DPI
            if photographed or scanned or one.size != other.size:
                return False
            before, after = _outline(one), _outline(other)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False
    # The added 1s make two blank frames alike.
    correlation = (np.mean(before * after) + 1) / np.sqrt((before.var() + 1) * (after.var() + 1))
    return bool(correlation > _LEAST_CORRELATION)


def _outline(image: Image.Image) -> Array:
    """A tiny grey copy, with its mean taken away."""
    image.draft("L", (64, 64))
    grey = np.asarray(image.convert("L").resize((16, 16), Image.Resampling.BOX), np.float32)
    return grey - grey.mean()
