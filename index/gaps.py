"""Partitions that were out of reach while a search ran. An answer without them must say so."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from reelseek.core.errors import ReelseekError
from reelseek.index.layer import Layer

_missed: ContextVar[set[Layer] | None] = ContextVar("missed_layers", default=None)


@contextmanager
def noting_gaps() -> Iterator[set[Layer]]:
    """Searches in this block go on without the layers that they cannot reach, which gather in the set."""
    missed: set[Layer] = set()
    token = _missed.set(missed)
    try:
        yield missed
    finally:
        _missed.reset(token)


def note_gap(layer: Layer) -> None:
    missed = _missed.get()
    if missed is None:
        raise ReelseekError("Part of the index is out of reach, and is being loaded elsewhere. Try again shortly.")
    missed.add(layer)
