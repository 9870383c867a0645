"""Steps as a user marks them on references."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError, abridge
from reelseek.core.names import VideoNames
from reelseek.core.tables import END_HEADINGS, START_HEADINGS, VIDEO_HEADINGS, Table, read_table, table_name
from reelseek.store.feature import Feature
from reelseek.store.shard import Entry
from reelseek.verify.learned.takes import row_ends, runs_of

_COLUMNS = {
    "video_id": (*VIDEO_HEADINGS, "reference"),
    "step": ("step_name", "name", "label", "action"),
    "start_seconds": START_HEADINGS,
    "end_seconds": END_HEADINGS,
}


@dataclass(frozen=True)
class Mark:
    """``reference`` counts from 0."""

    reference: int
    step: str
    start_seconds: float
    end_seconds: float


def read_marks(table: Table, references: Sequence[Entry], feature: Feature | None) -> list[Mark]:
    """Rows of other videos, and rows without times, are passed over."""
    ids = [entry.video.id for entry in references]
    names = VideoNames(ids, lambda: [entry.video.path for entry in references])
    marks = []
    for row in read_table(table, _COLUMNS):
        name = row.cells["video_id"]
        is_another = name not in ids and feature is not None and feature.has(name)
        meant = [] if is_another or not name else names.candidates(name)
        if len(meant) > 1:
            raise ReelseekError(f"{row.place}: '{name}' could be any of {abridge(meant)}. Give the whole name.")
        if not meant or not (row.cells["start_seconds"] or row.cells["end_seconds"]):
            continue
        start, end = row.seconds("start_seconds"), row.seconds("end_seconds")
        if start is None or end is None:
            raise ReelseekError(f"{row.place}: a step needs both its start and its end.")
        mark = Mark(ids.index(meant[0]), row.cells["step"], start, end)
        check_mark(mark, references, row.place)
        marks.append(mark)
    if not marks:
        raise ReelseekError(f"{table_name(table)} marks no step on any of the references: {abridge(ids)}.")
    return marks


def check_mark(mark: Mark, references: Sequence[Entry], place: str) -> None:
    if not 0 <= mark.reference < len(references):
        raise ReelseekError(f"{place}: there is no reference number {mark.reference}.")
    if not mark.step.strip():
        raise ReelseekError(f"{place}: the step has no name.")
    if not 0 <= mark.start_seconds < mark.end_seconds:
        raise ReelseekError(f"{place}: '{mark.step}' must end after it starts.")
    entry = references[mark.reference]
    ends = row_ends(entry)
    # Imported vectors may stop a row short of their video.
    if mark.start_seconds >= ends[-1] + ends[-1] / len(ends):
        raise ReelseekError(
            f"{place}: '{mark.step}' starts at {mark.start_seconds:g} s, but '{entry.video.id}' lasts {ends[-1]:g} s."
        )


def marked_runs(marks: Sequence[Mark], references: Sequence[Entry]) -> tuple[list[str], dict[int, Array]]:
    """The steps' names, and the runs of each reference that has marks. A mark between two rows gets the nearer."""
    ordered = sorted(marks, key=lambda mark: (mark.reference, mark.start_seconds))
    spellings: dict[str, str] = {}
    for mark in ordered:
        spellings.setdefault(_plain(mark.step), mark.step.strip())
    numbers = {name: number for number, name in enumerate(spellings)}
    runs = {}
    for reference in sorted({mark.reference for mark in marks}):
        own, seconds = [mark for mark in ordered if mark.reference == reference], references[reference].seconds
        times = np.array([(mark.start_seconds, mark.end_seconds) for mark in own])
        spans = np.searchsorted(seconds, times)
        for short in np.flatnonzero(spans[:, 0] == spans[:, 1]):
            nearest = np.abs(seconds - times[short].mean()).argmin()
            spans[short] = nearest, nearest + 1
        runs[reference] = runs_of([numbers[_plain(mark.step)] for mark in own], spans)
    return list(spellings.values()), runs


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
