"""The verbs that search, and those that give a store's contents as arrays."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from reelseek.api.storing import Storing
from reelseek.core.arrays import Array, unit
from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike
from reelseek.search.options import SearchOptions, as_texts

if TYPE_CHECKING:
    from reelseek.search.duplicates import Duplicate
    from reelseek.search.examples import Example, Picture, When
    from reelseek.search.hits import Hit, Hits
    from reelseek.search.reindexing import IndexReport
    from reelseek.search.searcher import Searcher
    from reelseek.store.dataset import VideoDataset
    from reelseek.store.feature import Feature


class Searching(Storing):
    def __len__(self) -> int:
        """How many videos have vectors."""
        return self.info().videos if self.path.exists() else 0

    def __repr__(self) -> str:
        try:
            found = self.info()
        except ReelseekError:
            return f"<Collection '{self.path}': no store yet>"
        features = ", ".join(f"{each.name} ({each.dim})" for each in found.features) or "none"
        models = f"; models: {', '.join(found.models)}" if found.models else ""
        return f"<Collection '{self.path}': {found.videos:,} videos; features: {features}{models}>"

    @cached_property
    def searcher(self) -> Searcher:
        """What keeps text encoders and indexes warm."""
        from reelseek.fusion.lazy import model_scorer
        from reelseek.search.searcher import Searcher

        return Searcher(self.store, self.hardware, model_scorer)

    def _feature(self, name: str | None) -> Feature:
        from reelseek.search.likeness import visual_feature

        return visual_feature(self.store, name)

    def ids(self, *, feature: str | None = None) -> list[str]:
        """The videos that have vectors, in order. ``feature`` defaults here and below to the one with most videos."""
        return self.dataset(feature=feature).ids

    def vectors(self, *, feature: str | None = None) -> Array:
        """``(videos, dim) float32``: each video's pooled vector, in the order of ``ids``."""
        return self.dataset(feature=feature).vectors()

    def frames(self, video: PathLike, *, feature: str | None = None) -> tuple[Array, Array]:
        """A video's ``(rows, dim) float32`` and their seconds. A file that the store lacks is encoded on the spot."""
        from reelseek.search.examples import named_entry

        entry = named_entry(self.store, self._feature(feature), video, self.hardware)
        return entry.frames.astype(np.float32), entry.seconds.copy()

    def dataset(self, *, feature: str | None = None, frames: int = 0) -> VideoDataset:
        """For a torch ``DataLoader``: items of ``video_id``, ``vector`` and, if asked, so many ``frames``."""
        from reelseek.store.dataset import VideoDataset

        return VideoDataset(self.store, self._feature(feature), frames)

    def encode_text(self, text: str | Iterable[str], *, feature: str | None = None) -> Array:
        """``(texts, dim) float32`` unit vectors, to compare with a text-aligned feature's."""
        side = self.searcher.text_sides.of_feature(self._feature(feature))
        return side.encode(as_texts(text), keep=False).astype(np.float32)

    def encode_image(self, image: Picture | Sequence[Picture], *, feature: str | None = None) -> Array:
        """``(images, dim) float32`` unit vectors of PIL images or ``(height, width, 3) uint8`` arrays."""
        from reelseek.extract.on_demand import encode_pictures
        from reelseek.search.examples import as_pictures

        return unit(encode_pictures(self.store, self._feature(feature), as_pictures(image), self.hardware))

    def search(self, text: str | Iterable[str], **options: Any) -> Hits:
        """The best hits for a query, or for each of several in turn. Options are the fields of ``SearchOptions``."""
        texts, chosen = as_texts(text), SearchOptions.of(options)
        return self.searcher.by_text(texts, chosen)

    def search_like(
        self, example: Example, *, at: When | None = None, feature: str | None = None, **options: Any
    ) -> Hits:
        """The videos most like a stored id, a file, a PIL image, an array of pixels or a ``(dim,)`` vector.

        ``at`` takes only a moment of a video as the example: seconds, ``(start, end)`` or ``"1:05-1:12"``.
        """
        chosen = SearchOptions.of({"features": feature or (), **options})
        return self.searcher.by_example(example, chosen, at)

    def cut(self, hits: Sequence[Hit], folder: PathLike, *, pad: float = 0) -> list[Path]:
        """Write each hit as an MP4 of its span, widened by ``pad`` seconds at both ends. No file is replaced."""
        from reelseek.search.cuts import write_cuts

        return write_cuts(self.store, hits, folder, pad=pad)

    def timeline(self, hits: Sequence[Hit], file: PathLike, *, pad: float = 0) -> Path:
        """Write the hits for an editor, as ``.otio``, ``.edl`` or Final Cut's ``.xml``. No file is replaced."""
        from reelseek.search.timelines import write_timeline

        return write_timeline(self.store, hits, file, pad=pad)

    def duplicates(self, *, overlap: float = 0.8, feature: str | None = None, **options: Any) -> list[Duplicate]:
        """Pairs of videos where at least ``overlap`` of the shorter one's pictures are also in the other."""
        from reelseek.search.duplicates import find_duplicates

        return find_duplicates(self.store, self._feature(feature), self.hardware, overlap, SearchOptions.of(options))

    def index(
        self,
        *,
        model: str | None = None,
        plain: bool = False,
        features: str | Sequence[str] = (),
        recall: float = 0.98,
        factory: str | None = None,
        query_bank: PathLike | None = None,
    ) -> IndexReport:
        """Build the index afresh and measure it. ``search`` does not need this, and keeps to its choices.

        Args:
            recall: The share of the true ten best that an approximate index must find.
            factory: A FAISS factory string, in place of the automatic choice.
            query_bank: A file of typical queries, or ``builtin``. The store keeps it for untrained search.
        """
        from reelseek.index.saved import Wishes
        from reelseek.search.reindexing import reindex

        options = SearchOptions(model=model, plain=plain, features=features)
        return reindex(self.searcher, options, Wishes(factory, recall), query_bank)
