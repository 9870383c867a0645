"""What every format reads and writes."""

from dataclasses import dataclass

from reelseek.core.arrays import Array


@dataclass(frozen=True)
class Record:
    """A video's ``(dim,)`` vector, or its ``(rows, dim)`` frames with their seconds where known."""

    video_id: str
    vectors: Array
    seconds: Array | None = None
    path: str = ""
