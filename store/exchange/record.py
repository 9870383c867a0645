"""What every format reads and writes."""

from dataclasses import dataclass

from reelseek.core.arrays import Array
from reelseek.store.shard import Entry


@dataclass(frozen=True)
class Record:
    """A video's ``(dim,)`` vector, or its ``(rows, dim)`` frames with their seconds where known.

    Attributes:
        origin: The entry that reelseek exported, without its rows, where the format can carry it.
    """

    video_id: str
    vectors: Array
    seconds: Array | None = None
    path: str = ""
    origin: Entry | None = None
