"""Collects entries and commits them as shards. Here good rows are kept from being replaced by bad ones."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError
from reelseek.store.feature import Feature, Identity
from reelseek.store.shard import Entry, Status, write_shard

if TYPE_CHECKING:
    from reelseek.store.store import Store

SHARD_BYTES = 64 << 20
COMMIT_EVERY_SECONDS = 20.0
"""How much of its work a killed run may lose."""

_PADDING_ALLOWED_BYTES = 256 << 10
_BYTES_A_CUE = 26


class ShardWriter:
    """Adds entries to a feature. Leaving its ``with`` block without an error commits the rest.

    Args:
        made_by: What made the entries, where that was settled before ``feature`` was opened.

    Attributes:
        written: The shards committed so far.
    """

    def __init__(self, feature: Feature, made_by: Identity | None = None) -> None:
        self._feature, self._identity = feature, made_by or feature.identity
        self._revision = feature.last_revision
        self._planned_at: int | None = None
        self._entries: list[Entry] = []
        self._revisions: list[int] = []
        self._bytes = 0
        self.written: list[Path] = []

    @classmethod
    def unopened(cls, store: "Store", name: str, made_by: Identity, planned_at: int | None) -> Self:
        """A writer whose cost does not grow with the feature, which it opens only if a video fails.

        Args:
            planned_at: The feature's ``last_revision``, or a later one, when the work was planned.
        """
        if planned_at is None:
            return cls(store.feature(name), made_by)
        writer = cls(store.empty_feature(name), made_by)
        writer._revision = writer._planned_at = planned_at
        return writer

    def add(self, entry: Entry) -> None:
        """Add an entry that supersedes what the feature holds for its video. A failure never displaces usable rows."""
        if entry.status == Status.FAILED or entry.video.is_unread:
            self._add_failure(entry)
            return
        # A clock that runs behind another writer's must not make new entries lose.
        self._revision = max(self._revision + 1, time.time_ns())
        self._append(entry, self._revision)

    def _add_failure(self, failure: Entry) -> None:
        if self._planned_at is not None:
            if not len(self._feature.shards):
                self._feature = self._feature.store.feature(self._feature.name)
            if self._feature.revision_of(failure.video.id) > self._planned_at:
                return  # Another run has done or removed the video since.
        held = self._feature.intact_entry(failure.video.id)
        if held is None or not held.is_usable:
            self.amend(failure)
        elif not failure.video.is_unread:
            # The file's new stamp spares it from being tried again until it changes.
            video = replace(held.video, size=failure.video.size, mtime_ns=failure.video.mtime_ns)
            rows = "words" if self._identity.is_text else "vectors"
            cause = f"these {rows} are from before the file became unreadable ({failure.cause})"
            stamp = failure.subtitles_stamp
            self.amend(replace(held, video=video, status=Status.PARTIAL, cause=cause, subtitles_stamp=stamp))
        elif held.video.is_unread and len(failure.frames) + len(failure.text) > len(held.frames) + len(held.text):
            self.amend(failure)

    def amend(self, entry: Entry) -> None:
        """Supersede the entry that this writer has seen, but lose to any that another run has made since."""
        self._append(entry, self._feature.revision_of(entry.video.id) + 1)

    def copy(self, entry: Entry) -> None:
        """Add an entry under the revision that it already has."""
        self._append(entry, entry.revision)

    def _append(self, entry: Entry, revision: int) -> None:
        self._entries.append(entry)
        self._revisions.append(revision)
        self._bytes += 2 * (entry.frames.size + self._identity.dim) + 256
        self._bytes += entry.text.content.size + _BYTES_A_CUE * len(entry.text)
        if self._bytes >= SHARD_BYTES:
            self.commit()

    def commit(self) -> None:
        if not self._entries:
            return
        store, name = self._feature.store, self._feature.name
        with store.lock("features"):
            if name not in store.all_names() or store.identity(name).conflict_with(self._identity):
                raise ReelseekError(f"The feature '{name}' was removed from the store while this run was adding to it.")
            widths = np.array([(len(e.video.id), len(e.video.path), len(e.cause)) for e in self._entries])
            for rows in _of_like_width(np.arange(len(widths)), widths):
                entries, revisions = [self._entries[row] for row in rows], [self._revisions[row] for row in rows]
                self.written.append(write_shard(self._feature.folder, entries, self._identity.dim, revisions))
        self._entries, self._revisions, self._bytes = [], [], 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.commit()


def _of_like_width(rows: Array, widths: Array) -> Iterator[list[int]]:
    """A shard pads each column of text to its longest cell, so a few very long ones get a shard of their own."""
    is_wide = (widths > 2 * widths.mean(0) + 32).any(1)
    padding = (widths.max(0) - widths).sum()
    if padding > _PADDING_ALLOWED_BYTES and is_wide.any() and not is_wide.all():
        yield from _of_like_width(rows[~is_wide], widths[~is_wide])
        yield from _of_like_width(rows[is_wide], widths[is_wide])
    else:
        yield rows.tolist()
