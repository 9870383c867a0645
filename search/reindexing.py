"""Rebuilding a text index on the user's word."""

from dataclasses import dataclass
from pathlib import Path

from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike, stats_of
from reelseek.index.saved import Wishes
from reelseek.index.upkeep import rebuilt_index
from reelseek.search.options import SearchOptions
from reelseek.search.query_bank import keep_users_bank, read_bank
from reelseek.search.searcher import Searcher


@dataclass(frozen=True)
class IndexReport:
    """``recall`` (at 10) and ``latency_ms`` were measured on sample text queries."""

    kind: str
    segments: int
    dim: int
    probes: int
    recall: float
    latency_ms: float | None
    bytes: int


def reindex(searcher: Searcher, options: SearchOptions, wishes: Wishes, query_bank: PathLike | None) -> IndexReport:
    """The store keeps ``query_bank`` only once its index has been made."""
    if query_bank is not None and (options.model or options.plain):
        raise ReelseekError("--query-bank is for untrained search: a model has its own, and --plain uses none.")
    is_builtin = query_bank == "builtin"
    bank = None if query_bank is None else read_bank("builtin" if is_builtin else Path(query_bank).expanduser())
    scorer = searcher.scorer(options, bank)
    index = rebuilt_index(scorer, wishes)
    if query_bank is not None:
        keep_users_bank(searcher.store, None if is_builtin else bank)
    searcher.store.warm.clear()
    if searcher.store.text_names():
        searcher.word_finder()
    files = stats_of(searcher.store.index_folder(scorer.name).iterdir())
    return IndexReport(
        kind=index.kind,
        segments=len(index.base.rows),
        dim=index.base.index.d,
        probes=index.effort.probes,
        recall=index.recall,
        latency_ms=index.latency_ms,
        bytes=sum(stat.st_size for stat in files.values()),
    )
