"""A snapshot of one feature: the newest entry of every video, across its shards."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from reelseek.core.arrays import Array, groups_of, joined_ranges, offsets_of, positions_in, unit
from reelseek.core.errors import ReelseekError
from reelseek.core.files import digest
from reelseek.core.names import VideoNames
from reelseek.store.shard import Entry, Shard, Status, Video, key_of
from reelseek.store.timed_text import TimedText

if TYPE_CHECKING:
    from reelseek.store.store import Store


@dataclass(frozen=True)
class Identity:
    """What made a feature's vectors. Vectors of different identities never mix.

    Attributes:
        encoder: The encoder's full name, or ``""`` for imported vectors of unknown origin.
        weights: A checksum of the weights, or ``""`` where the vectors were imported.
        text_aligned: Whether the encoder also maps text into the same space.
    """

    is_text: ClassVar[bool] = False

    dim: int
    encoder: str = ""
    weights: str = ""
    text_aligned: bool = False
    framing: dict[str, Any] = field(default_factory=dict)
    sampling: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of_json(cls, value: Any, source: Path) -> "Identity":
        kinds = {"dim": int, "encoder": str, "weights": str, "text_aligned": bool, "framing": dict, "sampling": dict}
        given: dict[str, Any] = {"dim": None} | (value if isinstance(value, dict) else {})
        odd = [name for name, each in given.items() if type(each) is not kinds.get(name)]
        if odd or (given["dim"] != 0 if cls.is_text else given["dim"] < 1):
            raise ReelseekError(f"'{source}' is not as reelseek writes it: see its '{odd[0] if odd else 'dim'}'.")
        return cls(**given)

    def conflict_with(self, other: "Identity") -> str | None:
        """The first aspect in which two differ. Imported vectors leave some blank, and a blank agrees with anything."""
        theirs = asdict(other)
        for aspect, mine in asdict(self).items():
            if mine != theirs[aspect] and (aspect == "encoder" or (mine and theirs[aspect])):
                return aspect
        return None

    def pool(self, frames: Array) -> Array:
        """A video's vector: the mean of its rows, each first scaled to length 1 if text-aligned."""
        total = np.zeros(self.dim)
        for start in range(0, len(frames), 4096):
            rows = frames[start : start + 4096]
            total += (unit(rows) if self.text_aligned else rows).sum(0, dtype=np.float64)
        return total / len(frames)


@dataclass(frozen=True)
class TextIdentity(Identity):
    """What made a text feature, whose rows are cues and have no vectors."""

    is_text: ClassVar[bool] = True

    dim: int = 0


def shard_names(folder: Path) -> list[str]:
    def listing() -> list[str]:
        return sorted(item.name for item in os.scandir(folder) if item.name.endswith(".h5") and item.name[0] != ".")

    # One listing could miss both a shard that compaction adds and the ones it replaces.
    earlier, names = listing(), listing()
    while names != earlier:
        earlier, names = names, listing()
    return names


@dataclass(frozen=True)
class Tombstones:
    """The removed videos of a feature in order of key, and where their tombstones lie."""

    keys: Array
    revisions: Array
    shard_of: Array
    row_of: Array


class Feature:
    """Videos sit at positions ``0..len - 1`` in order of key. Failed ones are among them; removed ones are not."""

    def __init__(self, store: "Store", name: str, identity: Identity, shards: Sequence[Shard]) -> None:
        self.store, self.name, self.identity, self.shards = store, name, identity, shards
        self.folder = store.feature_folder(name)
        counts = np.array([len(shard.videos) for shard in shards], np.int64)
        self._starts = offsets_of(counts)
        keys, revisions, statuses = (
            np.concatenate([np.empty(0, kind), *(shard.videos[column] for shard in shards)])
            for column, kind in (("key", np.uint64), ("revision", np.int64), ("status", np.uint8))
        )
        owners = np.repeat(np.arange(len(shards), dtype=np.int32), counts)
        self.last_revision = int(revisions.max(initial=0))
        newest = _newest(keys, revisions)
        is_removed = statuses[newest] == Status.REMOVED
        live, gone = newest[~is_removed], newest[is_removed]
        self.keys, self.revisions, self.statuses = keys[live], revisions[live], statuses[live]
        self.shard_of = owners[live]
        self.row_of = live - self._starts[self.shard_of]
        self.removed = Tombstones(keys[gone], revisions[gone], owners[gone], gone - self._starts[owners[gone]])

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def usable(self) -> Array:
        """The positions of videos that have vectors."""
        return np.flatnonzero(self.statuses <= Status.PARTIAL)

    def find(self, keys: Array) -> Array:
        """The position of each key, or -1 where the video has no vectors."""
        found = positions_in(self.keys, keys)
        return np.where(self.statuses[found] <= Status.PARTIAL.value, found, -1) if len(self) else found

    def entry(self, position: int) -> Entry:
        return self.shards[self.shard_of[position]].entry(self.row_of[position])

    def _position(self, video_id: str) -> int:
        return int(positions_in(self.keys, keys_of([video_id]))[0])

    def has(self, video_id: str) -> bool:
        return self._position(video_id) >= 0

    def has_vectors(self, video_id: str) -> bool:
        return bool(self.find(keys_of([video_id]))[0] >= 0)

    def get(self, video_id: str) -> Entry | None:
        position = self._position(video_id)
        return self.entry(position) if position >= 0 else None

    def intact_entry(self, video_id: str) -> Entry | None:
        """An entry that is safe to copy. Rows from a damaged shard must not get a fresh checksum."""
        position = self._position(video_id)
        return self.entry(position) if position >= 0 and self.shards[self.shard_of[position]].is_intact else None

    def revision_of(self, video_id: str) -> int:
        """The revision of a video's newest entry, tombstones included, or 0."""
        for held in (self, self.removed):
            [position] = positions_in(held.keys, keys_of([video_id]))
            if position >= 0:
                return int(held.revisions[position])
        return 0

    def removed_ids(self) -> list[str]:
        places = zip(self.removed.shard_of.tolist(), self.removed.row_of.tolist(), strict=True)
        return [self.shards[shard].videos["id"][row].decode(errors="replace") for shard, row in places]

    def _by_shard(self, positions: Array) -> Iterator[tuple[Shard, Array, Array]]:
        for number, members in groups_of(self.shard_of[positions]):
            yield self.shards[number], members, self.row_of[positions[members]]

    def column(self, name: str, positions: Array | None = None) -> Array:
        """One field of the ``videos`` table. Text comes as ``bytes`` objects, so that no long cell widens the rest."""
        positions = np.arange(len(self)) if positions is None else positions
        kind = self.shards[0].column(name).dtype if self.shards else np.dtype(int)
        values = np.empty(len(positions), object if kind.kind == "S" else kind)
        for shard, members, rows in self._by_shard(positions):
            values[members] = shard.column(name)[rows]
        return values

    def where(self, name: str, test: Callable[[Array], Array]) -> Array:
        """A mask of the videos whose field passes ``test``, which gets one shard's whole column at a time."""
        return self._converted(name, test, bool)

    def _converted(self, name: str, convert: Callable[[Array], Array], kind: Any) -> Array:
        values = np.concatenate([np.empty(0, kind), *(convert(shard.column(name)) for shard in self.shards)])
        return values[self._starts[self.shard_of] + self.row_of]

    @cached_property
    def recorded(self) -> Array:
        """When each video was filmed, as ``datetime64[s]`` on the clock of the place, or ``NaT``."""
        without_offset = f"S{len('2024-01-31T12:00:00')}"
        return self._converted("recorded", lambda text: text.astype(without_offset).astype("M8[s]"), "M8[s]")

    def videos(self) -> list[Video]:
        """Every video's id and what is known of its file."""
        numbers = [self.column(name).tolist() for name in ("size", "mtime_ns", "fingerprint", "checksum")]
        dates = [text.decode(errors="replace") for text in self.column("recorded").tolist()]
        has_text_tracks = self.column("has_text_tracks").astype(bool).tolist()
        return list(map(Video, self.ids(), self.paths(), *numbers, dates, has_text_tracks))

    def unfinished_file(self, video: Video) -> Path:
        """Where a run keeps the rows so far of a long video."""
        name = digest([asdict(self.identity), video.path, video.size, video.mtime_ns])
        return self.folder / "unfinished" / f"{name}.npz"

    def ids(self, positions: Array | None = None) -> list[str]:
        return [name.decode(errors="replace") for name in self.column("id", positions).tolist()]

    def paths(self, positions: Array | None = None) -> list[str]:
        return [os.fsdecode(path) for path in self.column("path", positions).tolist()]

    @cached_property
    def names(self) -> VideoNames:
        """Resolves names among the videos that have vectors."""
        return VideoNames(self.ids(self.usable), lambda: self.paths(self.usable), self._other_ids)

    def _other_ids(self) -> dict[str, str]:
        others = self.store.former_ids()
        for feature in self.store.all_features():
            lacking = np.flatnonzero(self.find(feature.keys) < 0)
            others.update(dict.fromkeys(feature.ids(lacking), ""))
        return others

    def locate(self, names: Sequence[str]) -> Array:
        """The position of each named video. A missing one is an error that names it."""
        ids = self.names.resolve(names, where=f"the store's feature '{self.name}'")
        return self.find(keys_of([ids[name] for name in names]))

    def pooled(self, positions: Array) -> Array:
        """``(videos, dim) float16``."""
        vectors = np.empty((len(positions), self.identity.dim), np.float16)
        for shard, members, rows in self._by_shard(positions):
            vectors[members] = shard.pooled[rows]
        return vectors

    def frame_counts(self, positions: Array) -> Array:
        counts = np.empty(len(positions), np.int64)
        for shard, members, rows in self._by_shard(positions):
            counts[members] = shard.offsets[rows + 1] - shard.offsets[rows]
        return counts

    def frames(self, position: int) -> tuple[Array, Array]:
        """A video's ``(rows, dim) float16`` and their seconds. Without frames, its pooled row at second 0."""
        shard, row = self.shards[self.shard_of[position]], self.row_of[position]
        rows = shard.rows(row)
        if rows.start == rows.stop:
            return shard.pooled[row : row + 1], np.zeros(1)
        return shard.frames[rows], shard.seconds[rows]

    def text(self, position: int) -> TimedText:
        return self.shards[self.shard_of[position]].text_of(self.row_of[position])


def keys_of(ids: Sequence[str]) -> Array:
    return np.array([key_of(video_id) for video_id in ids], np.uint64)


def _newest(keys: Array, revisions: Array) -> Array:
    """For each distinct key in order, where its highest revision stands."""
    order = np.argsort(keys)
    starts = np.flatnonzero(np.r_[True, keys[order][1:] != keys[order][:-1]][: len(keys)])
    counts = np.diff(starts, append=len(keys))
    # Most keys occur once, so only the others are sorted again.
    repeated = joined_ranges(starts[counts > 1], counts[counts > 1])
    rivals = order[repeated]
    order[repeated] = rivals[np.lexsort((rivals, revisions[rivals], keys[rivals]))]
    return order[starts + counts - 1]
