"""The verbs that search."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from reelseek.api.storing import Storing, as_names
from reelseek.core.arrays import slices
from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike, stats_of

if TYPE_CHECKING:
    from reelseek.fusion.text_inputs import TextReader
    from reelseek.search.duplicates import Duplicate
    from reelseek.search.hits import Hit
    from reelseek.search.scorer import Scorer
    from reelseek.search.searcher import Searcher

_Choice = tuple[str | None, bool, tuple[str, ...]]
_opening = threading.Lock()


@dataclass(frozen=True)
class IndexReport:
    """``recall`` (at 10) and ``latency_ms`` were measured on sample text queries."""

    kind: str
    segments: int
    dim: int
    probes: int
    recall: float
    latency_ms: float | None
    bytes: int


class Searching(Storing):
    @cached_property
    def _reader(self) -> TextReader:
        from reelseek.fusion.text_inputs import TextReader

        return TextReader(self.store, self.hardware)

    @cached_property
    def _searchers(self) -> dict[_Choice, tuple[object, Searcher]]:
        return {}

    def _scorer(self, model: str | None, plain: bool, features: Sequence[str]) -> Scorer:
        from reelseek.search.untrained import open_scorer

        return open_scorer(self.store, self.hardware, model=model, plain=plain, features=features, reader=self._reader)

    def searcher(
        self, *, model: str | None = None, plain: bool = False, features: str | Sequence[str] = ()
    ) -> Searcher:
        """What ``search`` uses: kept warm between calls, and renewed when the store changes."""
        root = self.store.root  # A missing store is reported before torch loads.
        from reelseek.search.searcher import Searcher

        choice = model, plain, tuple(as_names(features))
        watched = [root / "query_bank.json", *([self.store.model_folder(model) / "model.json"] if model else [])]
        state = self.store.features(), [path.stat().st_mtime_ns for path in watched if path.exists()]
        with _opening:
            if choice not in self._searchers or self._searchers[choice][0] != state:
                self._searchers[choice] = state, Searcher(self._scorer(*choice), self.hardware)
            return self._searchers[choice][1]

    def search(
        self,
        text: str | Sequence[str],
        *,
        k: int = 10,
        model: str | None = None,
        plain: bool = False,
        features: str | Sequence[str] = (),
        folder: PathLike | None = None,
        glob: str | None = None,
        all_moments: bool = False,
        exact: bool = False,
    ) -> list[Hit]:
        """The ``k`` best hits for a query, or for each of several queries in turn.

        Args:
            model: A trained model. Without one, all text-aligned features are fused, or just ``features``.
            plain: The textbook baseline: one feature's mean frame vector, and cosine.
            folder: Only videos below this folder.
            glob: Only videos whose id, file name or path matches.
            all_moments: Let a long video appear once for each moment that matches.
            exact: Score every video, not only those that an approximate index proposes.
        """
        from reelseek.search.filters import Filter
        from reelseek.search.limits import check_request

        texts = [text] if isinstance(text, str) else list(text)
        check_request(texts, k)
        searcher, where = self.searcher(model=model, plain=plain, features=features), Filter.of(folder, glob)
        return [
            hit
            for part in slices(len(texts), 256)
            for each, query in zip(texts[part], searcher.encode(texts[part]), strict=True)
            for hit in searcher.hits(each, query, k, where, exact=exact, all_moments=all_moments)
        ]

    def search_like(
        self,
        example: PathLike,
        *,
        k: int = 10,
        feature: str | None = None,
        folder: PathLike | None = None,
        glob: str | None = None,
        all_moments: bool = False,
        exact: bool = False,
    ) -> list[Hit]:
        """The videos most like a stored id, a video file or an image. Other options are as for ``search``."""
        from reelseek.extract.on_demand import entries_for
        from reelseek.search.filters import Filter
        from reelseek.search.likeness import search_like, visual_feature
        from reelseek.search.limits import check_request

        check_request([str(example)], k)
        chosen = visual_feature(self.store, feature)
        [entry] = entries_for(self.store, chosen, [example], self.hardware)
        return search_like(
            self.store, chosen, str(example), entry, k, Filter.of(folder, glob), exact=exact, all_moments=all_moments
        )

    def duplicates(self, *, overlap: float = 0.8, feature: str | None = None) -> list[Duplicate]:
        """Pairs of videos where at least ``overlap`` of the shorter one's pictures are also in the other."""
        from reelseek.search.duplicates import find_duplicates
        from reelseek.search.likeness import visual_feature

        return find_duplicates(self.store, visual_feature(self.store, feature), self.hardware, overlap)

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
        from reelseek.index.upkeep import rebuilt_index
        from reelseek.search.query_bank import read_bank
        from reelseek.search.untrained import keep_users_bank

        if query_bank is not None:
            if model or plain:
                raise ReelseekError("--query-bank is for untrained search: a model has its own, and --plain uses none.")
            keep_users_bank(self.store, None if query_bank == "builtin" else read_bank(Path(query_bank).expanduser()))
        index = rebuilt_index(self.store, self._scorer(model, plain, as_names(features)), factory, recall)
        self._searchers.clear()
        made, size = index.manifest, sum(stat.st_size for stat in stats_of(index.folder.iterdir()).values())
        return IndexReport(
            made.kind, len(index.base.rows), index.base.index.d, made.probes, made.recall, made.latency_ms, size
        )
