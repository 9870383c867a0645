"""Narrowing a search to some videos."""

import fnmatch
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike
from reelseek.store.feature import Feature


@dataclass(frozen=True)
class Filter:
    """``folder`` is one on disk or at the start of ids. ``glob`` matches an id, its file name or its path."""

    folder: str | None = None
    glob: str | None = None

    @classmethod
    def of(cls, folder: PathLike | None, glob: str | None) -> "Filter":
        return cls(None if folder is None else os.fspath(folder), glob)

    def keys(self, features: Iterable[Feature]) -> Array | None:
        """The videos that pass, or ``None`` if nothing is filtered."""
        if not (self.folder or self.glob):
            return None
        keys = np.concatenate([feature.keys[self._passing(feature)] for feature in features])
        if not len(keys):
            wishes = self.folder and f"is in the folder '{self.folder}'", self.glob and f"matches '{self.glob}'"
            raise ReelseekError(f"No stored video {' and '.join(filter(None, wishes))}.")
        return keys

    def _passing(self, feature: Feature) -> Array:
        ids, paths = feature.column("id").astype("S"), feature.column("path").astype("S")
        passing = np.ones(len(feature), bool)
        if self.folder:
            on_disk = os.fsencode(Path(self.folder).expanduser().resolve()).rstrip(b"/") + b"/"
            in_ids = os.fsencode(self.folder).rstrip(b"/") + b"/"
            passing = np.strings.startswith(paths, on_disk) | np.strings.startswith(ids, in_ids)
        if self.glob:
            matches = re.compile(os.fsencode(fnmatch.translate(self.glob)), re.IGNORECASE).match
            names = zip(ids[passing].tolist(), paths[passing].tolist(), strict=True)
            passing[passing] = [
                bool(matches(i) or matches(i.rpartition(b"/")[2]) or (p and matches(p))) for i, p in names
            ]
        return passing
