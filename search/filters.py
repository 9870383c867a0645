"""Narrowing a search to some videos."""

import fnmatch
import os
import re
import unicodedata
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from weakref import WeakKeyDictionary

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError, abridge
from reelseek.core.places import real_path
from reelseek.search.options import SearchOptions
from reelseek.store.feature import Feature, keys_of

_DATE = re.compile(r"\d{4}([-/]\d\d([-/]\d\d([T ]\d\d:\d\d(:\d\d)?)?)?)?")
_Test = Callable[[Array], Array]
"""From a column of names, as bytes, to a mask."""

_latest: "WeakKeyDictionary[Feature, tuple[Filter, Array]]" = WeakKeyDictionary()
"""Each snapshot's last filter and its keys. Pictures and words both ask for them, and so does the next query."""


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


def _instant(option: str, given: str | date | None) -> np.datetime64 | None:
    """When a year, month, day or time begins. Like a video's date, it is read on the clock of the place."""
    if not given:
        return None
    text = given.isoformat()[: len("2024-01-31T12:00:00")] if isinstance(given, date) else given.strip()
    if _DATE.fullmatch(text):
        with suppress(ValueError):
            return np.datetime64(text.replace("/", "-"), "s")
    raise ReelseekError(
        f"--{option} takes the year first, as in 2024, 2024-07, 2024-07-31 or 2024-07-31T18:00; not '{text}'."
    )


@dataclass(frozen=True)
class Filter:
    """The part of ``SearchOptions`` that says which videos count."""

    folder: str = ""
    glob: str = ""
    videos: tuple[str, ...] = ()
    after: np.datetime64 | None = None
    before: np.datetime64 | None = None

    @classmethod
    def of(cls, options: SearchOptions) -> "Filter":
        return cls(
            folder=os.fspath(options.folder or ""),
            glob=options.glob or "",
            videos=tuple(options.videos),
            after=_instant("after", options.after),
            before=_instant("before", options.before),
        )

    def keys(self, features: Collection[Feature]) -> Array | None:
        """The videos that pass, or ``None`` if nothing is filtered."""
        if self == Filter():
            return None
        keys = np.concatenate([self._keys_in(feature) for feature in features])
        if not len(keys):
            raise ReelseekError(self._why_none(features))
        return keys

    def _keys_in(self, feature: Feature) -> Array:
        latest = _latest.get(feature)
        if latest is None or latest[0] != self:
            latest = _latest[feature] = self, feature.keys[self._passing(feature)]
        return latest[1]

    def _why_none(self, features: Collection[Feature]) -> str:
        wishes = {
            "is in the folder": self.folder,
            "matches": self.glob,
            "has the id": abridge(self.videos),
            "was recorded from": self.after,
            "was recorded before": self.before,
        }
        unmet = " and ".join(f"{wish} '{value}'" for wish, value in wishes.items() if str(value or ""))
        if self.after is None and self.before is None:
            return f"No stored video {unmet}."
        feature = max(features, key=len)
        undated = np.count_nonzero(np.isnat(feature.recorded[feature.usable]))
        advice = f" {undated:,} have no date; {feature.store.command('extract')} reads any that their files give."
        return f"No stored video {unmet}.{advice if undated else ''}"

    def _passing(self, feature: Feature) -> Array:
        passing = np.ones(len(feature), bool)
        if self.folder:
            whole = real_path(self.folder)
            passing &= feature.where("path", _is_below(whole)) | feature.where("id", _is_below(self.folder))
        if self.glob:
            passing &= feature.where("id", _matches(self.glob)) | feature.where("path", _matches(self.glob))
        if self.videos:
            passing &= np.isin(feature.keys, keys_of(self.videos))
        if self.after is not None:
            passing &= feature.recorded >= self.after
        if self.before is not None:
            passing &= feature.recorded < self.before
        return passing
