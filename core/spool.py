"""A list that may be too long for memory."""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO, Generic, TypeVar

Item = TypeVar("Item")

_HELD_ITEMS = 20_000


class Spool(Generic[Item]):
    """Is appended to, and read in order any number of times. All but its latest items wait in a temporary file."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._held: list[Item] = []
        self._file: IO[bytes] | None = None
        self._starts: list[int] = []
        self._count = 0
        for item in items:
            self.append(item)

    def __len__(self) -> int:
        return self._count

    def append(self, item: Item) -> None:
        self._held.append(item)
        self._count += 1
        if len(self._held) == _HELD_ITEMS:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the spool
                weakref.finalize(self, self._file.close)
            self._starts.append(self._file.seek(0, 2))
            pickle.dump(self._held, self._file)
            self._held = []

    def __iter__(self) -> Iterator[Item]:
        for start in self._starts:
            assert self._file
            self._file.seek(start)
            yield from pickle.load(self._file)
        yield from self._held


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])
