"""One thing that is searched for."""

from dataclasses import dataclass

from reelseek.core.arrays import Array
from reelseek.store.shard import Entry


@dataclass(frozen=True)
class Query:
    """``label`` is what its hits are listed under, and ``vector`` is in the terms of the corpus that is searched.

    Attributes:
        example: The video or picture that it was made from.
        own_key: The stored video that it was made from, which is no hit.
    """

    label: str
    vector: Array
    example: Entry | None = None
    own_key: int | None = None
