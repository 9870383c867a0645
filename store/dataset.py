"""A feature's videos as a sequence, in order of id."""

from functools import cached_property
from typing import Any

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError
from reelseek.store.feature import Feature, keys_of
from reelseek.store.store import Store


class VideoDataset:
    """Items hold ``video_id`` and ``vector`` and, if ``frames`` is above 0, that many ``frames`` and ``seconds``.

    Frames are spread evenly and repeat in a short video, so a torch ``DataLoader`` can batch any items.
    """

    def __init__(self, store: Store, feature: Feature, frames: int) -> None:
        if not isinstance(frames, int) or frames < 0:
            raise ReelseekError(f"frames must be a count, not {frames!r}.")
        self.ids = sorted(feature.ids(feature.usable))
        self._root, self._name, self._frames = store.root, feature.name, frames
        self._feature = feature

    @cached_property
    def _feature(self) -> Feature:
        return Store(self._root).feature(self._name)

    @cached_property
    def _positions(self) -> Array:
        positions = self._feature.find(keys_of(self.ids))
        if (positions < 0).any():
            raise ReelseekError("Videos have been removed from the store since this dataset was made.")
        return positions

    def __getstate__(self) -> dict[str, Any]:
        """A loader's worker opens the store for itself, or every shard would be copied to it."""
        return {name: value for name, value in vars(self).items() if name not in ("_feature", "_positions")}

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, number: int) -> dict[str, Any]:
        position = self._positions[number]
        item = {"video_id": self.ids[number], "vector": self._feature.entry(position).pooled.astype(np.float32)}
        if self._frames:
            frames, seconds = self._feature.frames(position)
            rows = ((np.arange(self._frames) + 0.5) * len(frames) / self._frames).astype(int)
            item |= {"frames": frames[rows].astype(np.float32), "seconds": seconds[rows]}
        return item

    def vectors(self) -> Array:
        return self._feature.pooled(self._positions).astype(np.float32)
