"""Which subtitle files belong to which video, by their names."""

import contextlib
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelseek.core.files import hash64
from reelseek.core.names import suffix_of

SUBTITLE_SUFFIXES = ("srt", "vtt", "ass", "ssa")

# As in talk.en.srt, talk.pt-BR.forced.vtt and talk_en.srt. A number there would be another video's name.
_DOTTED_TRACK = re.compile(r"[^\W\d_][^.]{0,30}(\.[^.]{1,20}){0,2}")
_JOINED_TRACK = re.compile(r"(.+?)[_ -]([a-z]{2}([_-][a-z]{2})?)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class SubtitleFile:
    """``track`` is what its name adds to the video's, such as ``en``."""

    path: str
    track: str
    size: int
    mtime_ns: int


def is_subtitle_name(name: str) -> bool:
    return suffix_of(name) in SUBTITLE_SUFFIXES and name[0] != "."


def stamp_of(files: Sequence[SubtitleFile]) -> int:
    """Changes when a file comes, goes or is written to. It is never 0, even for no files."""
    return hash64(repr([(file.track, file.size, file.mtime_ns) for file in files]).encode()) | 1


def readings_of(name: str) -> Iterator[tuple[str, str]]:
    """Each way to read a subtitle file's name as a video's name and a track, the longest name first."""
    stem = name.rpartition(".")[0]
    yield stem, ""
    for dot in reversed([place for place, character in enumerate(stem) if character == "."]):
        if _DOTTED_TRACK.fullmatch(stem[dot + 1 :]):
            yield stem[:dot], stem[dot + 1 :]
    if joined := _JOINED_TRACK.fullmatch(stem):
        yield joined[1], joined[2]


def subtitles_among(
    video_names: Iterable[str], paths: Iterable[str], stat: Callable[[str], Any] = os.stat
) -> dict[str, tuple[SubtitleFile, ...]]:
    """The subtitle files of the videos in one folder, given the paths of its other files."""
    candidates = sorted(path for path in paths if is_subtitle_name(os.path.basename(path)))  # noqa: PTH119
    if not candidates:
        return {}
    videos_called = defaultdict(list)
    for name in video_names:
        for called in {name, name.rpartition(".")[0]}:
            videos_called[_loose(called)].append(name)
    files = defaultdict(list)
    for path in candidates:
        readings = (each for each in readings_of(Path(path).name) if _loose(each[0]) in videos_called)
        called, track = next(readings, ("", ""))
        with contextlib.suppress(OSError):
            status = stat(path)
            for name in videos_called.get(_loose(called), []) if called else []:
                files[name].append(SubtitleFile(path, track, status.st_size, status.st_mtime_ns))
    return {name: tuple(each) for name, each in files.items()}


def _loose(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
