"""A store's pipelines, kept warm between searches and renewed when the store changes."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from reelseek.core.arrays import slices
from reelseek.core.errors import ReelseekError
from reelseek.core.files import stats_of
from reelseek.core.hardware import Hardware
from reelseek.index.saved import Index
from reelseek.search.examples import Example, When, example_query, feature_for
from reelseek.search.hits import Hits, hits_of
from reelseek.search.likeness import Likeness
from reelseek.search.options import SearchOptions
from reelseek.search.pipeline import Pipeline
from reelseek.search.scorer import Scorer
from reelseek.search.text_pipeline import TextPipeline
from reelseek.search.text_vectors import TextSides
from reelseek.search.untrained import untrained_scorer
from reelseek.search.wishes import Wish
from reelseek.store.store import Store

OpenModel = Callable[[TextSides, str, Sequence[str] | None], Scorer]
"""From a trained model's name, and a query bank in place of its own, to its scorer."""

AnyPipeline = TypeVar("AnyPipeline", bound=Pipeline[Any])

_TEXTS_A_BATCH = 256


@dataclass(frozen=True)
class _Warm:
    state: object
    make: Callable[[Index | None], Any]
    pipeline: Pipeline[Any]


class Searcher:
    """Safe to share between threads. With ``follows``, a search never waits for a renewal: ``renew`` makes those."""

    def __init__(self, store: Store, hardware: Hardware, open_model: OpenModel) -> None:
        self.store, self.hardware, self.follows = store, hardware, False
        self.text_sides, self._open_model = TextSides(store, hardware), open_model
        self._opening: defaultdict[Hashable, threading.Lock] = defaultdict(threading.Lock)

    def scorer(self, options: SearchOptions, bank: Sequence[str] | None = None) -> Scorer:
        """Without ``bank``, a model uses its training captions; otherwise the store's own bank, or the built-in one."""
        if options.model is not None:
            return self._open_model(self.text_sides, options.model, bank)
        return untrained_scorer(self.text_sides, options.feature_names, plain=options.plain, bank=bank)

    def text_pipeline(self, options: SearchOptions) -> TextPipeline:
        choice = "text", options.model, options.plain, options.feature_names
        return self._kept(choice, lambda index: TextPipeline(self.scorer(options), self.hardware, index))

    def likeness_pipeline(self, options: SearchOptions) -> Pipeline[Likeness]:
        if options.model or options.plain:
            raise ReelseekError("A search by example compares stored features, so it takes no --model or --plain.")
        if len(options.feature_names) > 1:
            raise ReelseekError("A search by example compares one feature.")
        store, name = self.store, next(iter(options.feature_names), None)
        return self._kept(("like", name), lambda index: Pipeline(Likeness.of(store, name), self.hardware, index))

    def by_text(self, texts: Sequence[str], options: SearchOptions) -> Hits:
        pipeline, hits = self.text_pipeline(options), Hits(store=self.store.root)
        for part in slices(len(texts), _TEXTS_A_BATCH):
            wishes = [Wish.of(text, options) for text in texts[part]]
            asked = list(dict.fromkeys(text for wish in wishes for text in wish.texts))
            vectors = dict(zip(asked, pipeline.corpus.encode(asked), strict=True))
            for wish in wishes:
                notes, moments = pipeline.notes(wish), pipeline.moments(wish, vectors, options)
                if all(moment.weak for moment in moments):
                    notes.append("Nothing matches well." + (" These are only the nearest." if moments else ""))
                hits += hits_of(wish.text, moments, pipeline.corpus.features)
                hits.notes += [f'"{wish.text[:60]}": {note}' if len(texts) > 1 else note for note in notes]
        return hits

    def by_example(self, example: Example, options: SearchOptions, at: When | None = None) -> Hits:
        if options.exclude or options.then or options.within == "words":
            raise ReelseekError("--not, --then and --in words go with a text, not with a search by example.")
        features = options.features or feature_for(self.store, example) or ()
        pipeline = self.likeness_pipeline(replace(options, features=features))
        query = example_query(pipeline.corpus, example, at, self.hardware)
        return Hits(pipeline.hits(query, options), store=self.store.root)

    def renew(self) -> None:
        """Bring every warm pipeline up to date. One that fails serves on as it was, unless its videos are gone."""
        for choice, warm in list(self.store.warm.items()):
            if not isinstance(warm, _Warm):
                continue
            names = self.store.feature_names()
            if all(name in names and len(self.store.feature(name).usable) for name in warm.pipeline.corpus.features):
                self._renewed(choice, warm.make)
            else:
                self.store.warm.pop(choice, None)

    def _kept(self, choice: Hashable, make: Callable[[Index | None], AnyPipeline]) -> AnyPipeline:
        """``make`` takes the index of the pipeline that it replaces, if any."""
        warm = self.store.warm.get(choice)
        return warm.pipeline if warm and self.follows else self._renewed(choice, make)

    def _renewed(self, choice: Hashable, make: Callable[[Index | None], AnyPipeline]) -> AnyPipeline:
        with self._opening[choice]:
            warm, state = self.store.warm.get(choice), self._state()
            if warm is None or warm.state != state:
                warm = self.store.warm[choice] = _Warm(state, make, make(warm.pipeline.index if warm else None))
            return warm.pipeline

    def _state(self) -> object:
        """Compares equal for as long as the features, the models and the query bank stay as they are."""
        store = self.store
        watched = [store.query_bank_file, *map(store.model_folder, store.model_names())]
        return store.features(), [(path, stat.st_mtime_ns) for path, stat in stats_of(watched).items()]
