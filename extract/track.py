"""One feature of one video while it is being extracted."""

import zipfile
from pathlib import Path

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.files import atomic, digest
from reelseek.extract.decode_worker import FRESH_EVERY_ROWS
from reelseek.store.feature import Feature
from reelseek.store.shard import FLOAT16_MAX, Entry, Status, Video


class Track:
    """Gathers rows, and saves them now and then so that a killed run need not start a long video again."""

    def __init__(self, feature: Feature, video: Video) -> None:
        self._identity = feature.identity
        self.saved_at: Path = feature.folder / "unfinished" / f"{digest([video.path, video.size, video.mtime_ns])}.npz"
        self._seconds: list[float] = []
        self._vectors: list[Array] = []
        self._overflowed = False
        try:
            with np.load(self.saved_at) as saved:
                self._seconds, self._vectors = saved["seconds"].tolist(), list(saved["frames"])
        except (FileNotFoundError, zipfile.BadZipFile):
            pass
        self._vector_of = list(range(len(self._vectors)))
        self.first_row = self._saved_rows = self._expected = len(self._vectors)

    def expect(self, seconds: float, *, repeat: bool) -> None:
        """Add a row whose vector is still to come, or is that of the row before."""
        self._expected += not repeat
        self._seconds.append(seconds)
        self._vector_of.append(self._expected - 1)

    def receive(self, vector: Array) -> None:
        sound = bool(np.abs(vector).max() <= FLOAT16_MAX)
        self._overflowed |= not sound
        self._vectors.append((vector if sound else np.zeros_like(vector)).astype(np.float16))

    @property
    def complete(self) -> bool:
        return len(self._vectors) == self._expected

    def _frames(self, rows: int) -> Array:
        return np.array([self._vectors[number] for number in self._vector_of[:rows]])

    def save(self) -> None:
        rows = int(np.searchsorted(self._vector_of, len(self._vectors))) // FRESH_EVERY_ROWS * FRESH_EVERY_ROWS
        if rows > self._saved_rows and not self._overflowed:
            with atomic(self.saved_at) as aside, aside.open("wb") as file:
                np.savez(file, frames=self._frames(rows), seconds=self._seconds[:rows])
            self._saved_rows = rows

    def entry(self, video: Video, duration_seconds: float, cause: str) -> Entry:
        if self._overflowed:
            return Entry(video, Status.FAILED, "the encoder gave NaN, or a value too large for float16")
        if not self._seconds:
            return Entry(video, Status.FAILED, cause or "no frame could be decoded")
        frames, status = self._frames(len(self._seconds)), Status.PARTIAL if cause else Status.DONE
        return Entry(
            video, status, cause, duration_seconds, frames, np.array(self._seconds), self._identity.pool(frames)
        )
