"""Scoring the span that search gives within the right video, beside a guess that looks at nothing."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from reelseek.core.arrays import Array, offsets_of
from reelseek.core.errors import ReelseekError
from reelseek.core.progress import task
from reelseek.core.tables import END_HEADINGS, START_HEADINGS, VIDEO_HEADINGS, Row, Table, read_table, table_name
from reelseek.search.options import SearchOptions, check_query
from reelseek.search.searcher import Searcher
from reelseek.store.store import Store

_COLUMNS = {
    "video_id": VIDEO_HEADINGS,
    "query": ("caption", "sentence", "text", "description"),
    "start_seconds": START_HEADINGS,
    "end_seconds": END_HEADINGS,
}
_BLIND_PARTS = 24
# Annotated ends often run a little past the file's. Starts that do are in another unit, or of another video.
_MOST_LATE_SHARE = 0.1

Truth = Mapping[str, Mapping[str, Sequence[tuple[float, float]]]]
"""For each video and each of its queries, the spans that are right."""


@dataclass(frozen=True)
class MomentScores:
    """Percentages: of queries whose span overlaps a right one by an IoU of at least 0.3, 0.5 and 0.7; the mean IoU."""

    r1_iou30: float
    r1_iou50: float
    r1_iou70: float
    mean_iou: float


@dataclass(frozen=True)
class MomentReport(MomentScores):
    """``blind`` always gives ``blind_span``, in shares of a video's length: the one that does best on this table."""

    queries: int
    videos: int
    blind: MomentScores
    blind_span: tuple[float, float]


def read_moments(table: Table) -> Truth:
    """Rows with the same video and query are one query with several right answers."""
    truth: defaultdict[str, dict[str, list[tuple[float, float]]]] = defaultdict(dict)
    for row in read_table(table, _COLUMNS):
        span = _span_of(row)
        truth[row.cells["video_id"]].setdefault(" ".join(row.cells["query"].split()), []).append(span)
    if not truth:
        raise ReelseekError(f"No moments in {table_name(table)}.")
    return truth


def _span_of(row: Row) -> tuple[float, float]:
    if empty := next((column for column in _COLUMNS if not row.cells[column]), ""):
        raise ReelseekError(f"{row.place}: the {empty} is empty.")
    check_query(row.cells["query"])
    start, end = row.seconds("start_seconds") or 0.0, row.seconds("end_seconds") or 0.0
    if end <= start:
        raise ReelseekError(f"{row.place}: the moment ends at {end:g} s, which is not after its start at {start:g} s.")
    return start, end


def evaluate_moments(
    searcher: Searcher, truth: Truth, options: SearchOptions, *, skip_missing: bool = False
) -> MomentReport:
    """Of ``options``, those count that choose the scorer."""
    truth = _by_id(searcher.store, truth, skip_missing)
    answers = [spans for queries in truth.values() for spans in queries.values()]
    lengths = np.array([_length(searcher.store, video) for video, queries in truth.items() for _ in queries])
    right, counts = np.concatenate(answers), [len(spans) for spans in answers]
    if (late := np.mean(right[:, 0] >= np.repeat(lengths, counts))) > _MOST_LATE_SHARE:
        raise ReelseekError(f"{late:.0%} of the moments start after their video ends. Times must be in seconds.")

    def ious(spans: Array) -> Array:
        return np.maximum.reduceat(iou(np.repeat(spans, counts, 0), right), offsets_of(counts)[:-1])

    found = []
    with task("Finding moments", len(answers), "queries") as advance:
        for video, queries in truth.items():
            hits = searcher.by_text(list(queries), replace(options, k=1, videos=(video,)))
            found += [(hit.start_seconds, hit.end_seconds) for hit in hits]
            advance(len(queries), "")
    guesses = np.column_stack(np.triu_indices(_BLIND_PARTS + 1, 1)) / _BLIND_PARTS
    blind = {(start, end): scores_of(ious(lengths[:, None] * (start, end))) for start, end in guesses.tolist()}
    best = max(blind, key=lambda span: (blind[span].r1_iou50, blind[span].mean_iou))
    searched = vars(scores_of(ious(np.array(found))))
    return MomentReport(**searched, queries=len(answers), videos=len(truth), blind=blind[best], blind_span=best)


def _by_id(store: Store, truth: Truth, skip_missing: bool) -> Truth:
    names = store.video_names()
    kept = [name for name in truth if not skip_missing or names.candidates(name)]
    if not kept:
        raise ReelseekError("None of the table's videos is in the store.")
    if len(kept) < len(truth):
        logging.getLogger("reelseek").warning("Left out %d videos that are not in the store.", len(truth) - len(kept))
    by_id: defaultdict[str, dict[str, list[tuple[float, float]]]] = defaultdict(dict)
    for name, video_id in names.resolve(kept, where="the store").items():
        for query, spans in truth[name].items():
            by_id[video_id].setdefault(query, []).extend(spans)
    return by_id


def _length(store: Store, video_id: str) -> float:
    length = max((entry.duration_seconds for each in store.features() if (entry := each.get(video_id))), default=0.0)
    if not length:
        raise ReelseekError(f"'{video_id}' has no frames with times in the store, so no moment can be found in it.")
    return length


def iou(first: Array, second: Array) -> Array:
    """Of ``(spans, 2)`` starts and ends, pair by pair: the time that both cover, over that which either does."""
    shared = (np.minimum(first[:, 1], second[:, 1]) - np.maximum(first[:, 0], second[:, 0])).clip(0)
    return shared / (np.ptp(first, axis=1) + np.ptp(second, axis=1) - shared)


def scores_of(ious: Array) -> MomentScores:
    def share(least: float) -> float:
        return float(100 * np.mean(ious >= least - 1e-9))

    return MomentScores(share(0.3), share(0.5), share(0.7), float(100 * ious.mean()))
