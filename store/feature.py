"""A snapshot of one feature: the newest entry of every video, across its shards."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from reelseek.core.arrays import Array, among, distinct, groups_of, offsets_of, unit
from reelseek.core.errors import ReelseekError
from reelseek.core.files import digest
from reelseek.core.names import VideoNames, stem_hashes_meant_by
from reelseek.store.catalogue import Catalogue
from reelseek.store.mapping import may_outgrow_memory, prefetch
from reelseek.store.shard import Entry, Shard, Status, Video, key_of
from reelseek.store.shards import Shards
from reelseek.store.timed_text import TimedText

if TYPE_CHECKING:
    from reelseek.store.store import Store

_MOST_PREFETCHED, _MOST_PREFETCHED_FRAMES = 2048, 64
_AT_0 = np.broadcast_to(0.0, 1)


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


class Feature:
    """Videos sit at positions ``0..len - 1`` in order of key. Failed ones are among them; removed ones are not.

    What takes keys or positions costs as much as those do. The arrays with a value for every video are made when
    they are first asked for.

    Attributes:
        removed: The tombstones, in order of key.
    """

    def __init__(self, store: "Store", name: str, identity: Identity, shards: Shards, catalogue: Catalogue) -> None:
        self.store, self.name, self.identity, self.shards = store, name, identity, shards
        self.folder = store.feature_folder(name)
        self._live, self.removed = catalogue.live, catalogue.removed

    def __len__(self) -> int:
        return len(self._live)

    @property
    def keys(self) -> Array:
        return self._live.whole.keys

    @property
    def revisions(self) -> Array:
        return self._live.whole.revisions

    @property
    def statuses(self) -> Array:
        return self._live.whole.statuses

    @cached_property
    def last_revision(self) -> int:
        return max(self._live.last_revision, self.removed.last_revision)

    @cached_property
    def usable(self) -> Array:
        """The positions of videos that have vectors."""
        return np.flatnonzero(self.statuses <= Status.PARTIAL.value)

    @property
    def usable_count(self) -> int:
        return self._live.usable_count

    @property
    def count_by_shard(self) -> Counter[int]:
        """How many of its videos lie in each shard, by the shard's number."""
        return self._live.count_by_shard

    def positions_of(self, keys: Array) -> Array:
        """The position of each key, failed videos' too, or -1."""
        return self._live.positions_of(keys)

    def find(self, keys: Array) -> Array:
        """The position of each key, or -1 where the video has no vectors."""
        found = self.positions_of(keys)
        if self.usable_count == len(self):
            return found
        return np.where(self._live.at("statuses", found) <= Status.PARTIAL.value, found, -1)

    def revisions_at(self, positions: Array) -> Array:
        return self._live.at("revisions", positions)

    def places(self, positions: Array) -> tuple[Array, Array]:
        """The number of each video's shard, and its row there."""
        return self._live.at("shard_of", positions), self._live.at("row_of", positions)

    def _place(self, position: int) -> tuple[Shard, int]:
        [number], [row] = self.places(np.array([position]))
        return self.shards[number], int(row)

    def keys_since(self, shard_names: Collection[str]) -> Array | None:
        """The keys of the entries in other shards than these. ``None`` if one has gone, and anything may differ."""
        earlier = set(shard_names)
        later = [number for number, name in enumerate(self.shards.names) if name not in earlier]
        if len(self.shards) - len(later) < len(earlier):
            return None
        return np.concatenate([np.empty(0, np.uint64), *(self.shards[n].videos["key"].copy() for n in later)])

    def named(self, names: Iterable[str]) -> Array:
        """The positions of all videos that these ids, paths or file names could mean, and of a few others."""
        if not len(self):
            return np.empty(0, int)
        is_meant = among(np.fromiter(chain.from_iterable(map(stem_hashes_meant_by, names)), np.uint32))
        keys = [shard.videos["key"][np.flatnonzero(is_meant(shard.stems.ravel())) // 2] for shard in self.shards]
        positions = self.positions_of(distinct(np.concatenate(keys)))
        return positions[positions >= 0]

    def entry(self, position: int) -> Entry:
        shard, row = self._place(position)
        return shard.entry(row)

    def _position(self, video_id: str) -> int:
        return int(self.positions_of(keys_of([video_id]))[0])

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
        return self.entry(position) if position >= 0 and self._place(position)[0].is_intact else None

    def revision_of(self, video_id: str) -> int:
        """The revision of a video's newest entry, tombstones included, or 0."""
        for held in (self._live, self.removed):
            positions = held.positions_of(keys_of([video_id]))
            if positions[0] >= 0:
                return int(held.at("revisions", positions)[0])
        return 0

    def removed_ids(self) -> list[str]:
        places = zip(self.removed.shard_of.tolist(), self.removed.row_of.tolist(), strict=True)
        return [self.shards[shard].videos["id"][row].decode(errors="replace") for shard, row in places]

    def _by_shard(self, positions: Array) -> Iterator[tuple[Shard, Array, Array]]:
        numbers, rows = self.places(positions)
        for number, members in groups_of(numbers):
            yield self.shards[number], members, rows[members]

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
        table = self._live.whole
        return values[offsets_of(self.shards.counts)[table.shard_of] + table.row_of]

    @cached_property
    def recorded(self) -> Array:
        """When each video was filmed, as ``datetime64[s]`` on the clock of the place, or ``NaT``."""
        without_offset = f"S{len('2024-01-31T12:00:00')}"
        return self._converted("recorded", lambda text: text.astype(without_offset).astype("M8[s]"), "M8[s]")

    def videos(self, positions: Array | None = None) -> list[Video]:
        """Each video's id and what is known of its file."""
        numbers = [self.column(name, positions).tolist() for name in ("size", "mtime_ns", "fingerprint", "checksum")]
        dates = [text.decode(errors="replace") for text in self.column("recorded", positions).tolist()]
        has_text_tracks = self.column("has_text_tracks", positions).astype(bool).tolist()
        return list(map(Video, self.ids(positions), self.paths(positions), *numbers, dates, has_text_tracks))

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

    @cached_property
    def _outgrows_memory(self) -> bool:
        return may_outgrow_memory(sum(self.shards.sizes))

    def _is_scattered_on_disk(self, positions: Array) -> bool:
        """As a search's candidates in a large store are. Building an index reads thousands, and in order."""
        return self._outgrows_memory and 1 < len(positions) <= _MOST_PREFETCHED

    def pooled(self, positions: Array) -> Array:
        """``(videos, dim) float16``."""
        vectors = np.empty((len(positions), self.identity.dim), np.float16)
        if self._is_scattered_on_disk(positions):
            for shard, _, rows in self._by_shard(positions):
                prefetch(shard.pooled, rows, rows + 1)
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
        return next(self.frames_of(np.array([position])))

    def frames_of(self, positions: Array) -> Iterator[tuple[Array, Array]]:
        """``frames`` of each, with one lookup for all."""
        if self._is_scattered_on_disk(positions):
            for shard, _, rows in self._by_shard(positions):
                starts = shard.offsets[rows]
                prefetch(shard.frames, starts, np.minimum(shard.offsets[rows + 1], starts + _MOST_PREFETCHED_FRAMES))
        numbers, rows = self.places(positions)
        for number, row in zip(numbers.tolist(), rows.tolist(), strict=True):
            shard = self.shards[number]
            own = shard.rows(row)
            yield (shard.frames[own], shard.seconds[own]) if own.stop > own.start else (shard.pooled[row, None], _AT_0)

    def text(self, position: int) -> TimedText:
        shard, row = self._place(position)
        return shard.text_of(row)


def keys_of(ids: Sequence[str]) -> Array:
    return np.fromiter(map(key_of, ids), np.uint64, len(ids))
