"""Collects entries and commits them as shards."""

import time
from dataclasses import replace
from typing import Self

from reelseek.store.feature import Feature, Identity
from reelseek.store.shard import Entry, write_shard

SHARD_BYTES = 64 << 20


class ShardWriter:
    """Adds entries to a feature. Leaving its ``with`` block without an error commits the rest."""

    def __init__(self, feature: Feature, made_by: Identity | None = None) -> None:
        self._folder, self._dim = feature.folder, feature.identity.dim
        self._revision = feature.last_revision
        self._entries: list[Entry] = []
        self._bytes = 0

    def add(self, entry: Entry) -> None:
        """Add an entry that supersedes what the feature holds for its video."""
        # A clock that runs behind another writer's must not make new entries lose.
        self._revision = max(self._revision + 1, time.time_ns())
        self.copy(replace(entry, revision=self._revision))

    def copy(self, entry: Entry) -> None:
        """Add an entry under the revision that it already has."""
        self._entries.append(entry)
        self._bytes += 2 * (entry.frames.size + self._dim) + 256
        if self._bytes >= SHARD_BYTES:
            self.commit()

    def commit(self) -> None:
        if self._entries:
            write_shard(self._folder, self._entries, self._dim)
            self._entries, self._bytes = [], 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.commit()
