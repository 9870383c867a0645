"""A store's pipelines, kept warm between searches and renewed when the store changes."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from reelseek.core.errors import ReelseekError
from reelseek.core.files import stats_of
from reelseek.core.hardware import Hardware
from reelseek.index.gaps import noting_gaps
from reelseek.index.saved import Holder, hold_here
from reelseek.search.examples import Example, When, example_query, feature_for
from reelseek.search.hits import Hits
from reelseek.search.likeness import Likeness
from reelseek.search.options import SearchOptions
from reelseek.search.pipeline import Pipeline
from reelseek.search.scorer import Scorer
from reelseek.search.text_pipeline import TextPipeline
from reelseek.search.text_search import TextSearch
from reelseek.search.text_vectors import TextSides
from reelseek.search.untrained import aligned_features, untrained_scorer
from reelseek.store.feature import Feature
from reelseek.store.store import Store

if TYPE_CHECKING:
    from reelseek.search.words.finder import WordFinder

OpenModel = Callable[[TextSides, str, Sequence[str] | None], Scorer]
"""From a trained model's name, and a query bank in place of its own, to its scorer."""


class _Snapshot(Protocol):
    """A pipeline or a word finder."""

    @property
    def features(self) -> Mapping[str, Feature]: ...


AnySnapshot = TypeVar("AnySnapshot", bound=_Snapshot)


@dataclass(frozen=True)
class _Warm:
    state: object
    make: Callable[[Any], Any]
    snapshot: Any

    @property
    def is_spent(self) -> bool:
        return isinstance(self.snapshot, Pipeline) and self.snapshot.index.is_spent


def _noting_gaps(search: Callable[[], Hits]) -> Hits:
    with noting_gaps() as missed:
        hits = search()
    if missed:
        segments = sum(len(layer.rows) for layer in missed)
        hits.incomplete = True
        hits.notes.insert(0, f"These hits are incomplete: {segments:,} segments were out of reach. Try again shortly.")
    return hits


class Searcher:
    """Safe to share between threads.

    Attributes:
        follows: A search never waits for a renewal: ``renew`` makes those.
        holder: Loads the partitions of the indexes that are opened from now on.
    """

    def __init__(self, store: Store, hardware: Hardware, open_model: OpenModel) -> None:
        self.store, self.hardware, self.follows = store, hardware, False
        self.text_sides, self.open_model = TextSides(store, hardware), open_model
        self.holder: Holder = hold_here
        self._opening: defaultdict[Hashable, threading.Lock] = defaultdict(threading.Lock)

    def scorer(self, options: SearchOptions, bank: Sequence[str] | None = None) -> Scorer:
        """Without ``bank``, a model keeps its own; untrained search has the store's, or else the built-in one."""
        if options.model is not None:
            return self.open_model(self.text_sides, options.model, bank)
        return untrained_scorer(self.text_sides, options.feature_names, plain=options.plain, bank=bank)

    def text_pipeline(self, options: SearchOptions) -> TextPipeline:
        choice = "text", options.model, options.plain, options.feature_names
        return self._kept(choice, lambda old: TextPipeline(self.scorer(options), self.hardware, old, self.holder))

    def likeness_pipeline(self, options: SearchOptions) -> Pipeline[Likeness]:
        if options.model or options.plain:
            raise ReelseekError("A search by example compares stored features, so it takes no --model or --plain.")
        if len(options.feature_names) > 1:
            raise ReelseekError("A search by example compares one feature.")
        store, name = self.store, next(iter(options.feature_names), None)
        return self._kept(
            ("like", name), lambda old: Pipeline(Likeness.of(store, name), self.hardware, old, self.holder)
        )

    def word_finder(self, names: tuple[str, ...] = ()) -> "WordFinder":
        """Of the named text features, or all."""
        from reelseek.search.words.finder import WordFinder

        store = self.store
        return self._kept(("words", names), lambda previous: WordFinder.of(store, previous, names))

    def text_search(self, options: SearchOptions) -> TextSearch:
        """The sides that the options ask for and the store has."""
        stored, named = self.store.text_names(), options.feature_names
        named_text = tuple(name for name in named if name in stored)
        named_vectors = tuple(name for name in named if name not in stored)
        has_words = bool(named_text if named else stored)
        if options.within == "words" and not has_words:
            command = self.store.command("extract --features speech")
            raise ReelseekError(f"There are no words to search. Put subtitles beside the videos, or run {command}.")
        if not has_words or options.within == "pictures" or options.plain or options.then:
            return TextSearch(self.text_pipeline(options), None, options)
        has_pictures = named_vectors if named else options.model or aligned_features(self.store)
        if options.within == "words" or not has_pictures:
            return TextSearch(None, self.word_finder(named_text), options)
        pictures = self.text_pipeline(replace(options, features=named_vectors))
        return TextSearch(pictures, self.word_finder(named_text), options)

    def by_text(self, texts: Sequence[str], options: SearchOptions) -> Hits:
        return _noting_gaps(partial(self.text_search(options).hits, texts))

    def by_example(self, example: Example, options: SearchOptions, at: When | None = None) -> Hits:
        if options.exclude or options.then or options.within == "words":
            raise ReelseekError("--not, --then and --in words go with a text, not with a search by example.")
        features = options.features or feature_for(self.store, example) or ()
        pipeline = self.likeness_pipeline(replace(options, features=features))
        query = example_query(pipeline.corpus, example, at, self.hardware)
        return _noting_gaps(lambda: Hits(pipeline.hits(query, options), store=self.store.root))

    def renew(self) -> None:
        """Bring every warm pipeline up to date. One that fails serves on as it was, unless its videos are gone."""
        for choice, warm in list(self.store.warm.items()):
            if not isinstance(warm, _Warm):
                continue
            names = self.store.all_names()
            if all(name in names and self.store.feature(name).usable_count for name in warm.snapshot.features):
                self._renewed(choice, warm.make)
            else:
                self.store.warm.pop(choice, None)

    def _kept(self, choice: Hashable, make: Callable[[Any], AnySnapshot]) -> AnySnapshot:
        """``make`` takes the one that it replaces, if any."""
        warm = self.store.warm.get(choice)
        return warm.snapshot if warm and self.follows else self._renewed(choice, make)

    def _renewed(self, choice: Hashable, make: Callable[[Any], AnySnapshot]) -> AnySnapshot:
        with self._opening[choice]:
            warm, state = self.store.warm.get(choice), self._state()
            if warm is None or warm.state != state or warm.is_spent:
                warm = self.store.warm[choice] = _Warm(state, make, make(warm.snapshot if warm else None))
            return warm.snapshot

    def _state(self) -> object:
        """Compares equal for as long as the features, the models and the query bank stay as they are."""
        store = self.store
        watched = [store.query_bank_file, *map(store.model_folder, store.model_names())]
        return store.all_features(), [(path, stat.st_mtime_ns) for path, stat in stats_of(watched).items()]
