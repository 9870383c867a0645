"""Finding the video that a caption file, a pair list or a user means."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from reelseek.core.errors import ReelseekError, abridge

VIDEO_SUFFIXES = frozenset(
    {
        *("3g2", "3gp", "264", "265", "asf", "avi", "divx", "dv", "f4v", "flv", "gif", "h264", "h265"),
        *("hevc", "ivf", "m2t", "m2ts", "m2v", "m4v", "mjpeg", "mkv", "mod", "mov", "mp4", "mpeg", "mpg"),
        *("mts", "mxf", "ogv", "qt", "rm", "rmvb", "tod", "ts", "vob", "webm", "wmv", "y4m"),
    }
)


def suffix_of(name: str) -> str:
    """The lower-case extension, without its dot."""
    _, dot, suffix = name.rpartition(".")
    return suffix.lower() if dot else ""


def without_video_suffix(name: str) -> str:
    """Drop a video extension only, so that an id like ``1.10`` stays whole."""
    return name.rpartition(".")[0] if suffix_of(name) in VIDEO_SUFFIXES else name


def _loose(name: str) -> str:
    return without_video_suffix(unicodedata.normalize("NFC", name).replace("\\", "/")).casefold()


class VideoNames:
    """Resolves a name to an id: the id itself, or else a path, a file name or a stem that fits only one."""

    def __init__(self, ids: Sequence[str], paths: Callable[[], Sequence[str]] = list) -> None:
        self._ids = ids
        self._exact = set(ids)
        self._paths = paths

    @cached_property
    def _by_stem(self) -> dict[str, list[tuple[str, str]]]:
        by_stem: dict[str, list[tuple[str, str]]] = {}
        for spellings in (self._ids, self._paths()):
            for video_id, spelling in zip(self._ids, spellings, strict=False):
                if spelling:
                    by_stem.setdefault(_loose(spelling).rpartition("/")[2], []).append((video_id, spelling))
        return by_stem

    def candidates(self, name: str) -> list[str]:
        """Every id that ``name`` could mean, under the strictest reading that finds any."""
        if name in self._exact:
            return [name]
        name = name.removeprefix("./")
        same_stem = self._by_stem.get(_loose(name).rpartition("/")[2], [])
        for spell in (str, without_video_suffix, _loose):
            ending = f"/{spell(name).lstrip('/')}"
            if found := {video for video, spelling in same_stem if f"/{spell(spelling)}".endswith(ending)}:
                return sorted(found)
        return []

    def resolve(self, names: Iterable[str], *, where: str) -> dict[str, str]:
        """The id of each name. A name that is missing or ambiguous is an error."""
        resolved, missing = {}, []
        for name in dict.fromkeys(names):
            match self.candidates(name):
                case []:
                    missing.append(name)
                case [video_id]:
                    resolved[name] = video_id
                case several:
                    raise ReelseekError(f"'{name}' could be any of {abridge(several)}. Give the whole id.")
        if missing:
            count = "1 video is" if len(missing) == 1 else f"{len(missing):,} videos are"
            raise ReelseekError(f"{count} not in {where}: {abridge(missing)}.")
        return resolved
