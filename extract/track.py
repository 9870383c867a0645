"""One feature of one video while it is being extracted."""

import contextlib
import zipfile
from pathlib import Path

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.files import atomic
from reelseek.extract.decode_worker import FRESH_EVERY_ROWS
from reelseek.store.feature import Identity
from reelseek.store.shard import FLOAT16_MAX, Entry, Status, Video


class Track:
    """Gathers rows, and saves them now and then so that a killed run need not start a long video again."""

    def __init__(self, identity: Identity, saved_at: Path | None = None) -> None:
        self._identity, self.saved_at = identity, saved_at
        self._seconds: list[float] = []
        self._vectors: list[Array] = []
        self._overflowed = False
        if saved_at:
            with contextlib.suppress(FileNotFoundError, zipfile.BadZipFile), np.load(saved_at) as saved:
                self._seconds, self._vectors = saved["seconds"].tolist(), list(saved["frames"])
        self._vector_of = list(range(len(self._vectors)))
        self.first_row = self._saved_rows = self._expected = len(self._vectors)

    def expect(self, seconds: float, *, repeat: bool) -> None:
        """Add a row whose vector is still to come, or is that of the row before."""
        if not repeat:
            self._expected += 1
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
        if self.saved_at and rows > self._saved_rows and not self._overflowed:
            with atomic(self.saved_at) as aside, aside.open("wb") as file:
                np.savez(file, frames=self._frames(rows), seconds=self._seconds[:rows])
            self._saved_rows = rows

    def entry(self, video: Video, duration_seconds: float, cause: str) -> Entry:
        if self._overflowed:
            return Entry(video, Status.FAILED, "the encoder gave NaN, or a value too large for float16")
        if not self._seconds:
            return Entry(video, Status.FAILED, cause or "no frame could be decoded")
        # A file's cameras are read one after another.
        order = np.argsort(self._seconds, kind="stable")
        frames, seconds = self._frames(len(order))[order], np.array(self._seconds)[order]
        status = Status.PARTIAL if cause else Status.DONE
        return Entry(video, status, cause, duration_seconds, frames, seconds, self._identity.pool(frames))
