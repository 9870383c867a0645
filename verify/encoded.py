"""A video as a verifier compares it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reelseek.core.arrays import Array, unit
from reelseek.store.shard import Entry
from reelseek.verify.alignment import Sequenced, distinct_rows, sequenced
from reelseek.verify.doubts import require_frames
from reelseek.verify.steps import Steps, steps_of

SEGMENTS = 16


@dataclass(frozen=True)
class Encoded:
    """Its frames, and an embedding of the whole, which is empty where only the frames count."""

    sequence: Sequenced
    embedding: Array

    @cached_property
    def steps(self) -> Steps:
        return steps_of(self.sequence)


def clip_rows(length: int, offsets: Array | float) -> Array:
    """A row from each of 16 equal segments, ``offsets`` of the way through. Any length works."""
    return np.minimum(((np.arange(SEGMENTS) + offsets) * length / SEGMENTS).astype(int), length - 1)


def encode_untrained(entry: Entry, *, plain: bool) -> Encoded:
    """If ``plain``, with the textbook embedding: sixteen frames end to end."""
    require_frames(entry)
    embedding = unit(entry.frames[clip_rows(len(entry.frames), 0.5)]).ravel() if plain else np.empty(0)
    return Encoded(sequenced(distinct_rows(entry)), embedding)
