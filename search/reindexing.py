"""Rebuilding a text index on the user's word."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike, stats_of
from reelseek.index.partition import Settings
from reelseek.index.rebuilding import Builder, build_here, rebuild
from reelseek.index.recall import joint_recall
from reelseek.search.options import SearchOptions
from reelseek.search.query_bank import keep_users_bank, read_bank
from reelseek.search.scorer import Scorer
from reelseek.search.searcher import Searcher


@dataclass(frozen=True)
class IndexReport:
    """``recall`` (at 10) and ``latency_ms`` were measured on sample text queries, the latter on one core.

    ``kind``, ``dim`` and ``probes`` are those of the first partition.
    """

    kind: str
    segments: int
    partitions: int
    dim: int
    probes: int
    recall: float
    latency_ms: float
    bytes: int


def reindex(
    searcher: Searcher, options: SearchOptions, settings: Settings, query_bank: PathLike | None, ray: str | None
) -> IndexReport:
    """The store keeps ``query_bank`` only once its index has been made."""
    if query_bank is not None and (options.model or options.plain):
        raise ReelseekError("--query-bank is for untrained search: a model has its own, and --plain uses none.")
    is_builtin = query_bank == "builtin"
    bank = None if query_bank is None else read_bank("builtin" if is_builtin else Path(query_bank).expanduser())
    scorer = searcher.scorer(options, bank)
    built = rebuild(scorer, settings, build_here if ray is None else _builder_on(ray, searcher, scorer, options))
    if query_bank is not None:
        keep_users_bank(searcher.store, None if is_builtin else bank)
    searcher.store.warm.clear()
    if searcher.store.text_names():
        searcher.word_finder()
    files = stats_of(searcher.store.index_folder(scorer.name).iterdir())
    return IndexReport(
        kind=built[0].record["kind"],
        segments=sum(each.segments for each in built),
        partitions=len(built),
        dim=built[0].dim,
        probes=built[0].measured.effort.probes,
        recall=joint_recall([each.measured for each in built]),
        latency_ms=sum(each.measured.latency_ms for each in built),
        bytes=sum(stat.st_size for stat in files.values()),
    )


def _builder_on(address: str, searcher: Searcher, scorer: Scorer, options: SearchOptions) -> Builder:
    from reelseek.search.cluster import ScorerRecipe, build_on_ray

    recipe = ScorerRecipe(searcher.store.root, searcher.open_model, options, scorer.bank, scorer.bank_vectors)
    return partial(build_on_ray, address, recipe)
