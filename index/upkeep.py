"""Bringing an index up to date with its corpus, at a cost that follows what has changed."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from reelseek.core.arrays import Array, distinct
from reelseek.core.progress import part_of_many
from reelseek.index.corpus import Corpus
from reelseek.index.partition import Partition, Review, Settings
from reelseek.index.saved import Holder, Index, Shelf, hold_here
from reelseek.index.splitting import has_room, no_videos, settings_for, split

AnyCorpus = TypeVar("AnyCorpus", bound=Corpus)


def current_index(
    corpus: AnyCorpus, previous: Index | None = None, holder: Holder = hold_here
) -> tuple[AnyCorpus, Index]:
    """The corpus and its index, which is built or updated first if it is behind.

    Where it cannot be kept, as on a read-only or full disk, it serves from memory. ``previous`` is then what an
    update starts from.
    """
    shelf = Shelf(corpus.folder, holder) if corpus.folder else None
    index = shelf.read(corpus.signature) if shelf else None
    if index and index.contents == corpus.contents:
        return corpus, index
    settings = shelf.settings() if shelf else Settings()
    with ExitStack() as held:
        try:
            held.enter_context(corpus.lock())
        except OSError:
            shelf = None
        # Under the lock, the corpus as it stands is at least as new as any index on disk, and cannot rewind it.
        corpus = corpus.renewed()
        known = (shelf.read(corpus.signature) if shelf else previous), index, previous
        fitting = (each for each in known if each and each.signature == corpus.signature and not each.is_spent)
        index = next(fitting, None) or Index(corpus.signature, corpus.feature_names, settings)
        if index.contents != corpus.contents:
            index = _updated(index, corpus, shelf)
    return corpus, index


def _updated(index: Index, corpus: Corpus, shelf: Shelf | None) -> Index:
    partitions = []
    for partition in _current_partitions(index, corpus):
        partitions.append(partition)
        if shelf:
            with suppress(OSError):
                partitions[-1] = shelf.handed_over(partition)
    if not partitions:
        raise no_videos(corpus)
    index = replace(index, contents=corpus.contents, partitions=partitions)
    if shelf:
        try:
            shelf.switch_to(index, list(map(shelf.record, partitions)))
        except OSError as error:
            logging.getLogger("reelseek").warning("The index is not kept in '%s': %s.", shelf.folder, error.strerror)
    return index


def _current_partitions(index: Index, corpus: Corpus) -> Iterator[Partition]:
    suspects = None if index.contents is None else corpus.changed_since(index.contents)
    keys = corpus.keys() if suspects is None else suspects[corpus.holds(suspects)]
    review, lacking, partitions = Review(suspects, keys, corpus.stamps(keys)), np.ones(len(keys), bool), []
    for partition in index.partitions:
        current, held = partition.without_stale(review)
        partitions.append(current)
        lacking[held] = False
    new = corpus.segments(keys[lacking])
    # The last partition takes the new videos if it can. If not, it is sealed, and they make partitions of their own.
    last_takes_them = bool(partitions) and has_room(partitions[-1], len(new), index.settings)
    for number, partition in enumerate(partitions, 1):
        is_last = number == len(partitions) and last_takes_them
        own = new if is_last else new[:0]
        if extended := partition.extended(corpus, own, index.settings, seal=not is_last):
            yield extended
        else:
            videos = distinct(np.concatenate([partition.keys(), own["key"]]))
            yield from _built(corpus, corpus.segments(videos), index.settings, is_first=number == 1)
    if not last_takes_them:
        yield from _built(corpus, new, index.settings, is_first=not partitions)


def _built(corpus: Corpus, segments: Array, settings: Settings, *, is_first: bool) -> Iterator[Partition]:
    partitions = split(segments, settings)
    for number, keys in enumerate(partitions, 1):
        with part_of_many(number, len(partitions)):
            built, _ = Partition.built(corpus, keys, settings if is_first else settings_for(len(segments), settings))
        yield built
