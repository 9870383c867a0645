"""Narrowing a search to some videos."""

import fnmatch
import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError
from reelseek.search.options import SearchOptions
from reelseek.store.feature import Feature

_Test = Callable[[Array], Array]
"""From a column of names, as bytes, to a mask."""


def _comparable(name: str) -> str:
    """macOS spells an accent as a character of its own, and Windows turns its slashes."""
    return unicodedata.normalize("NFC", name).replace("\\", "/")


def _each(passes: Callable[[str], object]) -> _Test:
    return lambda column: np.array([bool(passes(_comparable(os.fsdecode(name)))) for name in column.tolist()], bool)


def _is_below(folder: str) -> _Test:
    start = _comparable(folder).rstrip("/") + "/"
    if not start.isascii():
        return _each(lambda name: name.startswith(start))
    forward, backward = start.encode(), start.replace("/", "\\").encode()
    return lambda column: np.strings.startswith(column, forward) | np.strings.startswith(column, backward)


def _matches(glob: str) -> _Test:
    match = re.compile(fnmatch.translate(_comparable(glob)), re.IGNORECASE).match
    return _each(lambda name: name and (match(name) or match(name.rpartition("/")[2])))


@dataclass(frozen=True)
class Filter:
    """The part of ``SearchOptions`` that says which videos count."""

    folder: str = ""
    glob: str = ""

    @classmethod
    def of(cls, options: SearchOptions) -> "Filter":
        return cls(os.fspath(options.folder or ""), options.glob or "")

    def keys(self, features: Iterable[Feature]) -> Array | None:
        """The videos that pass, or ``None`` if nothing is filtered."""
        if self == Filter():
            return None
        keys = np.concatenate([feature.keys[self._passing(feature)] for feature in features])
        if not len(keys):
            wishes = {"is in the folder": self.folder, "matches": self.glob}
            unmet = " and ".join(f"{wish} '{value}'" for wish, value in wishes.items() if value)
            raise ReelseekError(f"No stored video {unmet}.")
        return keys

    def _passing(self, feature: Feature) -> Array:
        passing = np.ones(len(feature), bool)
        if self.folder:
            on_disk = str(Path(self.folder).expanduser().resolve())
            passing &= feature.where("path", _is_below(on_disk)) | feature.where("id", _is_below(self.folder))
        if self.glob:
            passing &= feature.where("id", _matches(self.glob)) | feature.where("path", _matches(self.glob))
        return passing
