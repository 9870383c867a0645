"""One immutable Tantivy index over passages of some videos' text. The text itself stays in the shards."""

import itertools
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from tantivy import Document, Index, Occur, Query, SchemaBuilder

from reelseek.core.arrays import Array
from reelseek.core.files import read_json, write_json
from reelseek.core.progress import task
from reelseek.search.words.terms import language_of, terms_of
from reelseek.store.feature import Feature
from reelseek.store.timed_text import TimedText

KIND = "words-1"
"""Its number is raised whenever terms or passages are made differently."""

TERMS_IN_OVERLAP = 6
"""A phrase of up to so many terms lies whole in some passage."""

_STRIDE_BYTES, _OVERLAP_BYTES = 320, 96
_PAUSE_SECONDS = 10
_WRITER_BYTES = 128_000_000
_ENTRY = np.dtype([("key", "<u8"), ("revision", "<i8")])
_PLACE = ("entry", "first", "stop")


def _schema_builder() -> SchemaBuilder:
    builder = SchemaBuilder().add_text_field("terms", tokenizer_name="whitespace")
    for name in _PLACE:
        builder = builder.add_integer_field(name, indexed=name == "entry", fast=True)
    return builder


_SCHEMA = _schema_builder().build()


def _passages(text: TimedText) -> Iterator[tuple[int, int]]:
    """Overlapping runs of cues. None crosses from one track to another, or a long pause."""
    offsets = text.text_offsets
    breaks = (text.tracks[1:] != text.tracks[:-1]) | (text.seconds[1:] > text.end_seconds[:-1] + _PAUSE_SECONDS)
    for first, stop in itertools.pairwise([0, *(np.flatnonzero(breaks) + 1).tolist(), len(text)]):
        marks = np.arange(offsets[first], max(offsets[stop] - _OVERLAP_BYTES, offsets[first] + 1), _STRIDE_BYTES)
        firsts = np.unique(offsets.searchsorted(marks, "right") - 1)
        stops = offsets.searchsorted(offsets[firsts[1:]] + _OVERLAP_BYTES).clip(max=stop)
        yield from zip(firsts.tolist(), [*stops.tolist(), stop], strict=True)


def write_layer(folder: Path, feature: Feature, positions: Array) -> None:
    folder.mkdir()
    writer, languages = Index(_SCHEMA, str(folder)).writer(_WRITER_BYTES, 1), set()
    with task("Indexing words", len(positions), "videos") as advance:
        for entry, text in enumerate(map(feature.text, positions.tolist())):
            offsets = (text.text_offsets - text.text_offsets[0]).tolist()
            content = text.content.tobytes()
            for first, stop in _passages(text):
                language = language_of(text.tracks[first])
                languages.add(language)
                passage = content[offsets[first] : offsets[stop]].decode(errors="replace")
                document = Document()
                document.add_text("terms", " ".join(terms_of(passage, language)))
                for name, value in zip(_PLACE, (entry, first, stop), strict=True):
                    document.add_integer(name, value)
                writer.add_document(document)
            advance(1, "")
        writer.commit()
        writer.wait_merging_threads()
    entries = np.rec.fromarrays([feature.keys[positions], feature.revisions[positions]], _ENTRY)
    np.save(folder / "entries.npy", entries)
    write_json(folder / "languages.json", sorted(languages))


def phrase_query(terms: Sequence[str]) -> Query:
    """A longer phrase is looked up by its opening."""
    if len(terms) == 1:
        return Query.term_query(_SCHEMA, "terms", terms[0], "freq")
    return Query.phrase_query(_SCHEMA, "terms", list(terms[:TERMS_IN_OVERLAP]))


def combined(queries: Sequence[Query], occur: Occur) -> Query:
    return queries[0] if len(queries) == 1 else Query.boolean_query([(occur, query) for query in queries])


class Layer:
    """Its files are mapped, so it serves on if they are deleted.

    Attributes:
        entries: The ``key`` and ``revision`` of each video that it indexes.
    """

    def __init__(self, folder: Path) -> None:
        self.name = folder.name
        self.entries: Array = np.load(folder / "entries.npy")
        self.languages: list[str] = read_json(folder / "languages.json")
        # Even to read, Tantivy makes a lock file, which a read-only store would not allow.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as links:
            for file in folder.glob("[!.]*") if os.name == "posix" else ():
                Path(links, file.name).symlink_to(file.absolute())
            index = Index.open(links if os.name == "posix" else str(folder))
            index.config_reader("manual")
            self._searcher = index.searcher()
        self.passages: int = self._searcher.num_docs

    def passages_with(self, term: str) -> int:
        return self._searcher.doc_freq("terms", term)

    def best(self, query: Query, count: int, among: Array | None) -> list[tuple[float, int, int, int]]:
        """The BM25 score, entry, first cue and stop of the best passages. ``among`` is a mask of ``entries``."""
        if among is not None:
            is_few = among.mean() < 0.5
            listed = Query.term_set_query(_SCHEMA, "entry", np.flatnonzero(among if is_few else ~among).tolist())
            clause = (Occur.Must, Query.const_score_query(listed, 0)) if is_few else (Occur.MustNot, listed)
            query = Query.boolean_query([(Occur.Must, query), clause])
        hits = self._searcher.search(query, count, count=False).hits
        addresses = [address for _, address in hits]
        places = [self._searcher.fast_field_values(name, addresses) for name in _PLACE]
        return list(zip([score for score, _ in hits], *places, strict=True))
