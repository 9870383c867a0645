"""Where the newest entry of each video lies, by key.

Sorting ten million keys takes seconds, so a large feature keeps them sorted in a file, its catalogue. The shards that
came later are laid over it, and opening the feature costs as much as they do.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from reelseek.core.arrays import Array, distinct, joined_ranges, positions_in
from reelseek.core.derived import is_sound, write_derived
from reelseek.store import hdf5
from reelseek.store.mapping import map_file
from reelseek.store.shard import Shard, Status

FEWEST_TO_CATALOGUE = 200_000
_MOST_LATER_SHARE = 1 / 64
_TABLES = ("live", "removed")
_COLUMNS = {"keys": np.uint64, "revisions": np.int64, "statuses": np.uint8, "shard_of": np.int32, "row_of": np.int32}


@dataclass(frozen=True)
class Entries:
    """Each with the number of its shard and its row there."""

    keys: Array
    revisions: Array
    statuses: Array
    shard_of: Array
    row_of: Array

    @classmethod
    def of_shard(cls, shard: Shard, number: int) -> "Entries":
        count = len(shard.videos)
        # Copies, since a view would keep the shard mapped.
        keys, revisions, statuses = (shard.videos[name].copy() for name in ("key", "revision", "status"))
        return cls(keys, revisions, statuses, np.full(count, number, np.int32), np.arange(count, dtype=np.int32))

    @classmethod
    def joined(cls, tables: Sequence["Entries"]) -> "Entries":
        def column(name: str) -> Array:
            return np.concatenate([np.empty(0, _COLUMNS[name]), *(getattr(table, name) for table in tables)])

        return cls(**{name: column(name) for name in _COLUMNS})

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, positions: Array) -> "Entries":
        return Entries(**{name: getattr(self, name)[positions] for name in _COLUMNS})

    def positions_of(self, keys: Array) -> Array:
        return positions_in(self.keys, keys)

    def at(self, name: str, positions: Array) -> Array:
        return getattr(self, name)[positions]

    @property
    def whole(self) -> "Entries":
        return self

    @cached_property
    def usable_count(self) -> int:
        return int(np.count_nonzero(self.statuses <= Status.PARTIAL.value))

    @cached_property
    def count_by_shard(self) -> Counter[int]:
        return Counter(dict(enumerate(np.bincount(self.shard_of).tolist())))

    @cached_property
    def last_revision(self) -> int:
        return int(self.revisions.max(initial=0))


class Overlay:
    """Reads as a sorted table without its ``hidden`` positions and with ``added`` entries, but copies none of it."""

    def __init__(self, under: Entries, hidden: Array, added: Entries) -> None:
        self._under, self._hidden, self._added = under, hidden, added
        self._showing_before_hidden = hidden - np.arange(len(hidden))
        self._showing_before_added = self._showing_before(added.keys)
        self._added_positions = self._showing_before_added + np.arange(len(added))

    def _showing_before(self, keys: Array) -> Array:
        before = self._under.keys.searchsorted(keys)
        return before - self._hidden.searchsorted(before)

    def __len__(self) -> int:
        return len(self._under) - len(self._hidden) + len(self._added)

    def positions_of(self, keys: Array) -> Array:
        if not len(self):
            return np.full(len(keys), -1)
        positions = np.minimum(self._showing_before(keys) + self._added.keys.searchsorted(keys), len(self) - 1)
        return np.where(self.at("keys", positions) == keys, positions, -1)

    def at(self, name: str, positions: Array) -> Array:
        positions = np.where(positions < 0, positions + len(self), positions)
        added_before = self._added_positions.searchsorted(positions)
        is_added = self._added_positions.searchsorted(positions, "right") > added_before
        showing = (positions - added_before)[~is_added]
        values = np.empty(len(positions), _COLUMNS[name])
        values[is_added] = self._added.at(name, added_before[is_added])
        values[~is_added] = self._under.at(name, showing + self._showing_before_hidden.searchsorted(showing, "right"))
        return values

    @cached_property
    def whole(self) -> Entries:
        def column(name: str) -> Array:
            showing = np.delete(getattr(self._under, name), self._hidden)
            return np.insert(showing, self._showing_before_added, getattr(self._added, name))

        return Entries(**{name: column(name) for name in _COLUMNS})

    @cached_property
    def usable_count(self) -> int:
        return self._under.usable_count - self._under.take(self._hidden).usable_count + self._added.usable_count

    @cached_property
    def count_by_shard(self) -> Counter[int]:
        return self._under.count_by_shard - self._under.take(self._hidden).count_by_shard + self._added.count_by_shard

    @property
    def last_revision(self) -> int:
        return max(self._under.last_revision, self._added.last_revision)


@dataclass(frozen=True)
class Catalogue:
    """The newest entry of each key in some shards: tombstones in ``removed``, the others in ``live``."""

    shard_names: list[str]
    live: Entries | Overlay
    removed: Entries

    def extended(self, shards: Sequence[Shard], names: list[str]) -> "Catalogue":
        """With all of ``shards``, which have these ``names`` and begin with its own."""
        if names == self.shard_names:
            return self
        under = self.live.whole
        later = Entries.joined([Entries.of_shard(shards[n], n) for n in range(len(self.shard_names), len(names))])
        hidden = under.positions_of(distinct(later.keys)) if len(under) else np.empty(0, int)
        hidden = hidden[hidden >= 0]
        newest = _newest(Entries.joined([under.take(hidden), self.removed, later]), names)
        is_removed = newest.statuses == Status.REMOVED.value
        added = newest.take(~is_removed)
        return Catalogue(names, Overlay(under, hidden, added) if len(under) else added, newest.take(is_removed))

    def is_outgrown_by(self, later_rows: int) -> bool:
        return later_rows > max(FEWEST_TO_CATALOGUE, _MOST_LATER_SHARE * len(self.live))

    def settled(self) -> "Catalogue":
        return Catalogue(self.shard_names, self.live.whole, self.removed)


EMPTY = Catalogue([], Entries.joined([]), Entries.joined([]))


def _newest(table: Entries, shard_names: list[str]) -> Entries:
    """For each distinct key in order, the entry of its highest revision. Of equals, that of the latest shard."""
    order = np.argsort(table.keys)
    keys = table.keys[order]
    starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]][: len(keys)])
    counts = np.diff(starts, append=len(keys))
    # Most keys occur once, so only the others are sorted again.
    repeated = joined_ranges(starts[counts > 1], counts[counts > 1])
    rivals, lateness = table.take(order[repeated]), np.argsort(np.argsort(shard_names))
    ranking = np.lexsort((rivals.row_of, lateness[rivals.shard_of], rivals.revisions, rivals.keys))
    order[repeated] = order[repeated][ranking]
    return table.take(order[starts + counts - 1])


def read_catalogue(folder: Path, present: set[str]) -> Catalogue:
    """The one kept in ``folder``, if it is sound and all its shards are ``present``. Otherwise an empty one."""
    for path in filter(is_sound, folder.glob("*.catalogue")):
        with suppress(OSError, ValueError, KeyError, TypeError):
            arrays = hdf5.arrays_in(map_file(path), path)
            names = [name.decode() for name in arrays["shards"].tolist()]
            live, removed = (Entries(**{name: arrays[f"{kind}_{name}"] for name in _COLUMNS}) for kind in _TABLES)
            if present.issuperset(names):
                return Catalogue(names, live, removed)
            if not all((folder / name).exists() for name in names):
                path.unlink()
    return EMPTY


def write_catalogue(folder: Path, catalogue: Catalogue) -> None:
    """On a full or read-only disk, each process sorts the keys for itself."""
    arrays = {f"{kind}_{name}": getattr(getattr(catalogue, kind).whole, name) for kind in _TABLES for name in _COLUMNS}
    arrays["shards"] = np.array([name.encode() for name in catalogue.shard_names])
    with suppress(OSError):
        earlier = set(folder.glob("*.catalogue"))
        written = write_derived(folder, "catalogue", lambda path: path.write_bytes(hdf5.serialise(arrays, {})))
        for path in earlier - {written}:
            path.unlink()
