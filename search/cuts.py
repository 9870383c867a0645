"""Hits as MP4 files."""

import logging
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from reelseek.core.console import clock
from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike
from reelseek.extract.media.clips import write_cut
from reelseek.extract.media.footage import Footage
from reelseek.extract.originals import Unavailable, original_of
from reelseek.store.store import Store

_LONGEST_STEM = 50


class Chosen(Protocol):
    """A hit, or anything else that names a span of a stored video."""

    @property
    def video_id(self) -> str: ...
    @property
    def start_seconds(self) -> float: ...
    @property
    def end_seconds(self) -> float: ...


@dataclass(frozen=True)
class Cut:
    """A hit's span of its file, padded. ``number`` is its place among the hits, from 1."""

    number: int
    footage: Footage
    start_seconds: float
    end_seconds: float

    @property
    def file_name(self) -> str:
        """Such as ``beach_0m51s-0m56s.mp4``, in characters that every system allows."""
        stem = re.sub(r"[^\w-]+", "_", self.footage.path.stem)[:_LONGEST_STEM]
        return f"{stem}_{_in_letters(self.start_seconds)}-{_in_letters(self.end_seconds)}.mp4"


def _in_letters(seconds: float) -> str:
    return "m".join(clock(seconds).rsplit(":", 1)).replace(":", "h") + "s"


def cut_of(store: Store, hit: Chosen, pad: float = 0, number: int = 1) -> Cut:
    if not (isinstance(pad, int | float) and 0 <= pad < math.inf):
        raise ReelseekError(f"--pad must be 0 or more seconds, not {pad!r}.")
    if not all(hasattr(hit, name) for name in ("video_id", "start_seconds", "end_seconds")):
        raise ReelseekError(f"Expected hits of a search, not {type(hit).__name__}.")
    footage = original_of(store, hit.video_id)
    # A video that was imported as one vector has no times, and its hits run from 0 to 0.
    start, end = hit.start_seconds, hit.end_seconds or footage.duration_seconds
    if not (0 <= start <= end and start < footage.duration_seconds):
        length = f"{footage.duration_seconds:.1f} s long"
        raise ReelseekError(f"'{hit.video_id}' is {length}, and has no span from {start:g} to {end:g} s.")
    return Cut(number, footage, max(start - pad, 0), min(end + pad, footage.duration_seconds))


def cuts_of(store: Store, hits: Iterable[Chosen], pad: float) -> list[Cut]:
    """One unplugged disk need not stop the rest: a hit without its file is left out, with a warning."""
    cuts, left_out = [], []
    for number, hit in enumerate(hits if isinstance(hits, Iterable) else [hits], 1):
        try:
            cuts.append(cut_of(store, hit, pad, number))
        except Unavailable as error:
            left_out.append(f"Hit {number} is left out. {error}")
    if not cuts:
        raise ReelseekError(" ".join(["There is nothing to write.", *left_out[:1]]))
    for reason in left_out:
        logging.getLogger("reelseek").warning("%s", reason)
    return cuts


def refuse_existing(paths: Sequence[Path]) -> None:
    for path in paths:
        if path.exists() or path.is_symlink():
            raise ReelseekError(f"'{path}' already exists, so nothing was written. Move it, or choose another place.")


def write_cuts(store: Store, hits: Iterable[Chosen], folder: PathLike, *, pad: float = 0) -> list[Path]:
    """An MP4 for each hit, numbered in their order."""
    cuts, folder = cuts_of(store, hits, pad), Path(folder).expanduser()
    if folder.exists() and not folder.is_dir():
        raise ReelseekError(f"'{folder}' is a file. Give a folder for the cuts.")
    digits = max(len(str(cuts[-1].number)), 2)
    paths = [folder / f"{cut.number:0{digits}}_{cut.file_name}" for cut in cuts]
    refuse_existing(paths)
    for cut, path in zip(cuts, paths, strict=True):
        write_cut(cut.footage, cut.start_seconds, cut.end_seconds, path)
    return paths
