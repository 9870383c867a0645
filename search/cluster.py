"""Partitions on Ray: a task builds each, and an actor holds each. Ray places them, and replaces lost ones."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from reelseek.core.arrays import Array
from reelseek.core.cluster import Connection, plain
from reelseek.core.errors import ReelseekError, first_line
from reelseek.core.files import stats_of
from reelseek.core.hardware import Hardware
from reelseek.core.progress import task
from reelseek.index.codes import Codes, Found, HeldCodes, Request, Shape
from reelseek.index.corpus import Corpus
from reelseek.index.files import read_codes
from reelseek.index.partition import Settings
from reelseek.index.rebuilding import Built, build_partition
from reelseek.search.options import SearchOptions
from reelseek.search.searcher import OpenModel, Searcher
from reelseek.store.store import Store

_ANSWER_SECONDS = 10
_LOAD_SECONDS = 600
_SEARCHES_AT_ONCE = 16
_BUILD_BYTES_A_VIDEO = 2000


def _check_shared(path: Path) -> None:
    if not path.exists():
        raise ReelseekError(f"A Ray node cannot see '{path}'. The store must be at the same path on every node.")


@dataclass(frozen=True)
class ScorerRecipe:
    """How another machine opens the same scorer. The store has the features' shares, and the bank comes encoded."""

    root: Path
    open_model: OpenModel
    options: SearchOptions
    bank: Sequence[str]
    bank_vectors: Array


def build_on_ray(
    address: str, recipe: ScorerRecipe, corpus: Corpus, partitions: list[Array], settings: Settings
) -> Iterator[Built]:
    connection = Connection(address)
    ray, nodes = connection.ray, connection.nodes()
    try:
        if not nodes:
            raise ReelseekError("The Ray cluster has no CPU to run on.")
        cores = min(max(sum(node.cores for node in nodes) // len(partitions), 1), *(node.cores for node in nodes))
        memory = _BUILD_BYTES_A_VIDEO * max(map(len, partitions))
        build, shared = ray.remote(num_cpus=cores, memory=memory)(_build), ray.put(recipe)
        calls = [build.remote(shared, corpus.signature, keys, settings) for keys in partitions]
        with task("Indexing", len(calls), "partitions") as advance:
            for call in calls:
                yield ray.get(call)
                advance(1, "")
    except ray.exceptions.RayError as error:
        raise _explained(error) from error
    finally:
        connection.close()


def _build(recipe: ScorerRecipe, signature: str, keys: Array, settings: Settings) -> Built:
    _check_shared(recipe.root)
    scorer = Searcher(Store(recipe.root), Hardware("cpu"), recipe.open_model).scorer(recipe.options, recipe.bank)
    scorer = replace(scorer, known_bank_vectors=recipe.bank_vectors)
    if scorer.signature != signature:
        raise ReelseekError("The store's features or model changed while the index was being built. Run it again.")
    return build_partition(scorer, keys, settings)


def _explained(error: BaseException) -> BaseException:
    """A worker's own error if it was meant for the user, or else one that names it."""
    if plain(error) is not error:
        return plain(error)
    cause = getattr(error, "cause", error)
    return ReelseekError(f"On Ray, {type(cause).__name__}: {first_line(cause)}")


class _Actor:
    """Ray runs ``__init__`` again on another node if this one is lost."""

    def __init__(self, path: Path) -> None:
        self._path, self._codes = path, read_codes(path)

    def shape(self) -> Shape | None:
        _check_shared(self._path.parent)
        return self._codes.shape if self._codes else None

    def nearest(self, request: Request) -> Found | None:
        return self._codes.nearest(request) if self._codes else None


def _shape_once_loaded(actor: Any) -> Any:
    return actor.shape.options(max_task_retries=-1).remote()


@dataclass
class _RayCodes:
    """``HeldCodes`` in an actor, which ends when this object does."""

    ray: Any
    actor: Any
    path: Path
    shape: Shape
    is_gone: bool = False
    _comeback: Any = None

    def start(self, request: Request, *, beside_others: bool) -> Callable[[], Found | None]:
        # Ray takes seconds to refuse each call to a lost actor, so none is made until it has answered again.
        comeback = self._comeback
        if comeback is not None and not self.ray.wait([comeback], timeout=0)[0]:
            return lambda: None
        self._comeback = None
        return partial(self._result, self.actor.nearest.remote(request), time.monotonic() + _ANSWER_SECONDS)

    def _result(self, call: Any, deadline: float) -> Found | None:
        try:
            found = self.ray.get(call, timeout=max(deadline - time.monotonic(), 0.001))
        except self.ray.exceptions.RayTaskError as error:
            raise _explained(error) from error
        except self.ray.exceptions.RayError:
            self._comeback = self._comeback or _shape_once_loaded(self.actor)
            return None
        # An actor that was started again may find that its file has been replaced since.
        self.is_gone = found is None
        return found

    def here(self) -> Codes:
        codes = read_codes(self.path)
        if codes is None:
            self.is_gone = True
            raise ReelseekError(f"'{self.path}' is damaged or gone.")
        return codes


class _RayHolder:
    """An index's ``Holder``. Actors claim memory but no cores, so the same cluster can go on extracting."""

    def __init__(self, ray: Any) -> None:
        self._ray = ray

    def __call__(self, paths: Sequence[Path]) -> list[HeldCodes | None]:
        if not paths:
            return []
        ray, stats = self._ray, stats_of(paths)
        needed, present = sum(stat.st_size for stat in stats.values()), ray.cluster_resources().get("memory", 0)
        if needed > present:
            raise ReelseekError(f"The index needs {needed / 1e9:,.1f} GB, and Ray has {present / 1e9:,.1f} GB.")
        options = {"max_restarts": -1, "max_concurrency": _SEARCHES_AT_ONCE, "scheduling_strategy": "SPREAD"}
        kind = ray.remote(num_cpus=0, **options)(_Actor)
        actors = {path: kind.options(memory=stat.st_size).remote(path) for path, stat in stats.items()}
        try:
            loading = list(map(_shape_once_loaded, actors.values()))
            shapes = dict(zip(actors, ray.get(loading, timeout=_LOAD_SECONDS), strict=True))
        except ray.exceptions.GetTimeoutError as error:
            raise ReelseekError("Ray has not loaded the index in ten minutes. Has it enough free memory?") from error
        except ray.exceptions.RayError as error:
            raise _explained(error) from error
        return [_RayCodes(ray, actors[path], path, shapes[path]) if shapes.get(path) else None for path in paths]


@contextmanager
def held_on_ray(searcher: Searcher, address: str) -> Iterator[None]:
    connection, before = Connection(address), searcher.holder
    searcher.holder = _RayHolder(connection.ray)
    searcher.store.warm.clear()
    try:
        yield
    finally:
        searcher.holder = before
        searcher.store.warm.clear()
        connection.close()
