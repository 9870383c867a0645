"""Finding the video that a caption file, a pair list or a user means."""

import os
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from reelseek.core.errors import ReelseekError, abridge
from reelseek.core.places import accept_named, file_at, is_remote, real_path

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
    return without_video_suffix(unicodedata.normalize("NFKC", name).replace("\\", "/")).casefold()


def stem_hash(name: str) -> int:
    """32 bits of a stored id's or path's last part, without case or any extension. Shards keep it, so it is fixed."""
    last = unicodedata.normalize("NFKC", name).replace("\\", "/").rpartition("/")[2].casefold()
    return zlib.crc32((last.rpartition(".")[0] or last).encode(errors="backslashreplace"))


def stem_hashes_meant_by(name: str) -> tuple[int, int]:
    """Whatever video ``name`` can mean has one of these. The stored ``1.10.mp4`` and ``1.10`` differ in theirs."""
    loose = _loose(name)
    return stem_hash(loose), stem_hash(f"{loose}.mp4")


class StoredId(str):
    """A name that is only ever looked up in the store, never on disk: what a server's client may name."""


def is_file(name: str | os.PathLike[str]) -> bool:
    """Whether a name that the user gave leads to a file or an object. A folder counts, since it may hold frames."""
    if is_remote(name) and not isinstance(name, StoredId):
        accept_named(name)
        return file_at(real_path(name)).exists()
    return not isinstance(name, StoredId) and os.path.exists(os.path.expanduser(name))  # noqa: PTH110, PTH111


def _format_of(name: str) -> str:
    return suffix_of(name) if suffix_of(name) in VIDEO_SUFFIXES else ""


class _Spelling(NamedTuple):
    """A video's id or path, with the video extension of its file."""

    video_id: str
    text: str
    format: str


class VideoNames:
    """Resolves a name to an id: the id itself, or else a path, a file name or a stem that fits only one.

    Args:
        paths: Gives the path of each of ``ids``.
        other_ids: Gives the ids that are not to be chosen, such as removed ones, each with the id that its video has
            now or ``""``. A name that means one of them never falls to a namesake.
    """

    def __init__(
        self,
        ids: Sequence[str],
        paths: Callable[[], Sequence[str]] = list,
        other_ids: Callable[[], Mapping[str, str]] = dict,
    ) -> None:
        self._ids, self._exact, self._paths, self._read_other_ids = ids, set(ids), paths, other_ids

    def __len__(self) -> int:
        return len(self._ids)

    @cached_property
    def _other_ids(self) -> dict[str, str]:
        return {video_id: now for video_id, now in self._read_other_ids().items() if video_id not in self._exact}

    @cached_property
    def _by_stem(self) -> dict[str, list[_Spelling]]:
        by_stem: dict[str, list[_Spelling]] = {}
        for video_id, path in zip_longest([*self._ids, *self._other_ids], self._paths(), fillvalue=""):
            for text in filter(None, (video_id, path)):
                spelling = _Spelling(video_id, text, _format_of(path or video_id))
                by_stem.setdefault(_loose(text).rpartition("/")[2], []).append(spelling)
        return by_stem

    def candidates(self, name: str) -> list[str]:
        """Every id that ``name`` could mean, under the strictest reading that finds any."""
        return [video_id for video_id in self._meanings(name, typed=False) if video_id in self._exact]

    def _meanings(self, name: str, *, typed: bool) -> list[str]:
        """Like ``candidates``, but with the other ids that are meant if none of the ids is."""
        name = name if name in self._exact else name.removeprefix("./")
        if name in self._exact or name in self._other_ids:
            return [self._current(name)]
        spellings = self._by_stem.get(_loose(name).rpartition("/")[2], [])
        if typed and _format_of(name):
            spellings = [each for each in spellings if each.format in ("", _format_of(name))]
        if typed and name.startswith("/"):
            spellings = [each for each in spellings if _loose(each.text) == _loose(name)]
        for spell in (str, without_video_suffix, _loose):
            ending = f"/{spell(name).lstrip('/')}"
            found = {self._current(each.video_id) for each in spellings if f"/{spell(each.text)}".endswith(ending)}
            if found:
                return sorted(found & self._exact or found)
        return []

    def _current(self, video_id: str) -> str:
        """The id under which a video goes on after its moves."""
        seen = set()
        while video_id not in self._exact and video_id not in seen and self._other_ids.get(video_id):
            seen.add(video_id)
            video_id = self._other_ids[video_id]
        return video_id

    def resolve(self, names: Iterable[str], *, where: str, typed: bool = False) -> dict[str, str]:
        """The id of each name. A name that is missing or ambiguous is an error.

        Args:
            typed: The user typed the names, so an extension or a whole path must agree. A dataset's list, by
                contrast, may say ``.avi`` of videos that have since been converted.
        """
        resolved, missing = {}, []
        for name in dict.fromkeys(names):
            meanings = self._meanings(name, typed=typed)
            if not meanings or meanings[0] not in self._exact:
                missing.append(f"{name} (removed)" if meanings and typed else name)
            elif len(meanings) > 1:
                raise ReelseekError(f"'{name}' could be any of {abridge(meanings)}. Give the whole id.")
            else:
                resolved[name] = meanings[0]
        if missing:
            count = "1 video is" if len(missing) == 1 else f"{len(missing):,} videos are"
            raise ReelseekError(f"{count} not in {where}: {abridge(missing)}.")
        return resolved
