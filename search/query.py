"""One thing that is searched for."""

import math
from dataclasses import dataclass

from reelseek.core.arrays import Array
from reelseek.store.shard import Entry


@dataclass(frozen=True)
class Query:
    """``label`` is what its hits are listed under, and ``vector`` is in the terms of the corpus that is searched.

    Attributes:
        example: The video or picture that it was made from.
        own_key: The stored video that it was made from, which is no hit.
        own_span: The part of that video, if only a part was taken.
    """

    label: str
    vector: Array
    example: Entry | None = None
    own_key: int | None = None
    own_span: tuple[float, float] = (0.0, math.inf)
