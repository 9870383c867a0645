"""A feature's shards as they stood at one time."""

import os
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from reelseek.core.errors import ReelseekError
from reelseek.store.mapping import may_stay_mapped
from reelseek.store.shard import Shard

_MOST_MAPPED_IN_TURN = 1024


class ShardGoneError(ReelseekError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"'{path.parent}' was compacted while it was being read. Try again.")


def shard_names(folder: Path) -> list[str]:
    def listing() -> list[str]:
        return sorted(item.name for item in os.scandir(folder) if item.name.endswith(".h5") and item.name[0] != ".")

    # One listing could miss both a shard that compaction adds and the ones it replaces.
    earlier, names = listing(), listing()
    while names != earlier:
        earlier, names = names, listing()
    return names


def _opened(folder: Path, name: str) -> Shard:
    try:
        return Shard(folder / name)
    except FileNotFoundError as error:
        if (folder / name).is_symlink():
            raise
        raise ShardGoneError(folder / name) from error


class Shards(Sequence[Shard]):
    """Each is mapped at once, so that it outlives a compaction. Those past the system's limit take turns.

    Attributes:
        sizes: Each one's bytes, as ``counts`` has its entries, and ``dims`` the widths that occur.
    """

    def __init__(self, folder: Path, names: list[str], previous: "Shards | None" = None) -> None:
        self.names, self._in_turn = names, lru_cache(_MOST_MAPPED_IN_TURN)(partial(_opened, folder))
        self._mapped: dict[str, Shard] = {}
        self._facts: dict[str, tuple[int, int, tuple[int, ...]]] = {}
        mapped, known = (previous._mapped, previous._facts) if previous is not None else ({}, {})
        for name in names:
            shard = mapped.get(name) if name in known else _opened(folder, name)
            self._facts[name] = (shard.size, len(shard.videos), shard.pooled.shape[1:]) if shard else known[name]
            if shard and (name in mapped or may_stay_mapped()):
                self._mapped[name] = shard
        self.sizes = [size for size, _, _ in self._facts.values()]
        self.counts = [count for _, count, _ in self._facts.values()]
        self.dims = {dim for _, _, dim in self._facts.values()}

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, number: Any) -> Any:
        name = self.names[number]
        return self._mapped.get(name) or self._in_turn(name)
