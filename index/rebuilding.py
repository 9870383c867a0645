"""Building every partition afresh and measuring it, one after another or on many machines."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError
from reelseek.core.files import digest
from reelseek.core.progress import part_of_many
from reelseek.index.corpus import Corpus
from reelseek.index.partition import Partition, Settings
from reelseek.index.recall import Measured
from reelseek.index.saved import Index, Record, Shelf
from reelseek.index.splitting import no_videos, split

_SMALLEST_PARTITION = 1000


@dataclass(frozen=True)
class Built:
    """A partition on disk. ``dim`` is the width of its codes, and ``seen`` stands for the contents it was made of."""

    record: Record
    measured: Measured
    segments: int
    dim: int
    seen: str


Builder = Callable[[Corpus, list[Array], Settings], Iterable[Built]]
"""Has ``build_partition`` run for each array of keys, and gives the results in order."""


def _shelf_of(corpus: Corpus) -> Shelf:
    if corpus.folder is None:
        raise ReelseekError("The store's folder of indexes is a link that leads out of it. Remove the link.")
    return Shelf(corpus.folder)


def build_partition(corpus: Corpus, keys: Array, settings: Settings) -> Built:
    partition, measured = Partition.built(corpus, keys, settings, measure=True)
    assert measured is not None
    record, dim = _shelf_of(corpus).record(partition), partition.base.codes.here().index.d
    return Built(record, measured, partition.size, dim, digest(corpus.contents))


def build_here(corpus: Corpus, partitions: list[Array], settings: Settings) -> Iterable[Built]:
    for number, keys in enumerate(partitions, 1):
        with part_of_many(number, len(partitions)):
            built = build_partition(corpus, keys, settings)
        yield built


def rebuild(corpus: Corpus, settings: Settings, builder: Builder = build_here) -> list[Built]:
    if not 0 < settings.target_recall <= 1:
        raise ReelseekError(f"--recall must be above 0 and at most 1, not {settings.target_recall}.")
    if settings.partition_size < _SMALLEST_PARTITION:
        raise ReelseekError(f"--partition-size counts segments, and must be at least {_SMALLEST_PARTITION:,}.")
    if settings.target_recall == 1:
        settings = replace(settings, factory=settings.factory or "Flat")
    shelf = _shelf_of(corpus)
    with corpus.lock():
        corpus = corpus.renewed()
        partitions = split(corpus.segments(corpus.keys()), settings)
        if not partitions:
            raise no_videos(corpus)
        built = list(builder(corpus, partitions, settings))
        # Another machine may have seen the store a little earlier or later. The first search then checks every row.
        contents = corpus.contents if {each.seen for each in built} == {digest(corpus.contents)} else None
        index = Index(corpus.signature, corpus.feature_names, settings, contents)
        shelf.switch_to(index, [each.record for each in built])
    return built
