"""Routes that search."""

import json
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, Depends, Query, Response, UploadFile

from reelseek.api.collection import Collection
from reelseek.core.names import StoredId
from reelseek.search.curves import curve_of
from reelseek.search.hits import Hit, Hits
from reelseek.search.options import LONGEST_QUERY, SearchOptions, as_texts
from reelseek.search.wishes import Wish
from reelseek.server.uploads import saved
from reelseek.server.video_routes import VideoId, entry_of
from reelseek.store.shard import key_of

MOST_HITS = 1000
_MOST_STRIP_CELLS = 600

Text = Annotated[str, Query(max_length=LONGEST_QUERY, description="What to look for.")]
Count = Annotated[int, Query(ge=1, le=MOST_HITS, description="How many hits.")]
Pattern = Annotated[str | None, Query(max_length=500, pattern=r"^[^\x00]*$")]


@dataclass(frozen=True)
class Answer:
    """``notes`` are sentences to show beside the hits, such as that nothing matches well.

    ``incomplete`` is true while part of the index is out of reach.
    """

    hits: list[Hit]
    notes: list[str]
    incomplete: bool


@dataclass(frozen=True)
class Match:
    """How well each moment of a video matches a query and, for a LAFF model, each feature's weight."""

    seconds: list[float]
    scores: list[float]
    video_weights: dict[str, float]
    text_weights: dict[str, float]


async def _options(
    k: Count = 10,
    folder: Pattern = None,
    glob: Pattern = None,
    after: Pattern = None,
    before: Pattern = None,
    all_moments: bool = False,
) -> SearchOptions:
    return SearchOptions(k=k, folder=folder, glob=glob, after=after, before=before, all_moments=all_moments)


Options = Annotated[SearchOptions, Depends(_options)]


def _as_json(hits: Hits) -> Response:
    """Written directly: checking each hit against its own type would cost more than some searches."""
    answer = {"hits": [vars(hit) for hit in hits], "notes": hits.notes, "incomplete": hits.incomplete}
    text = json.dumps(answer, ensure_ascii=False)
    # A path need not be UTF-8, and JSON must be.
    return Response(text.encode(errors="replace"), media_type="application/json")


def search_routes(videos: Collection, model: str | None) -> APIRouter:
    """Each request runs in a thread of its own, so a slow one holds up no other."""
    router, searcher = APIRouter(), videos.searcher

    def stored(video_id: str) -> StoredId:
        return StoredId(entry_of(videos.store, video_id)[0].video.id)

    @router.get("/search", response_model=Answer)
    def search(
        q: Text,
        options: Options,
        exclude: Annotated[list[str] | None, Query(alias="not", description="What hits should not show.")] = None,
        then: Annotated[list[str] | None, Query(description="What must follow.")] = None,
        within: Annotated[Literal["pictures", "words", ""], Query(alias="in")] = "",
    ) -> Response:
        """Search by text. `folder`, `glob`, `after` and `before` narrow it; `all_moments` lets a video recur."""
        exclude, then = ([text for text in texts or () if text] for texts in (exclude, then))
        options = replace(options, model=model, exclude=exclude, then=then, within=within or None)
        return _as_json(searcher.by_text(as_texts(q), options))

    @router.get("/search/like", response_model=Answer)
    def search_like(id: VideoId, options: Options, at: Pattern = None) -> Response:
        """Search by a stored video, or by its moment `at`, such as `65-72` or `1:05`."""
        return _as_json(searcher.by_example(stored(id), options, at or None))

    @router.post("/search/upload", response_model=Answer)
    def search_upload(file: UploadFile, options: Options, at: Pattern = None) -> Response:
        """Search by an uploaded video or image, sent as the form field `file`. It is not kept."""
        with saved([file]) as paths:
            hits = searcher.by_example(paths[0], options, at or None)
        hits[:] = [replace(hit, query=file.filename or "upload") for hit in hits]
        return _as_json(hits)

    @router.get("/match")
    def match(id: VideoId, q: Text) -> Match:
        """How well each moment of a video matches a query, and each feature's weight under a LAFF model."""
        scorer, key = searcher.text_pipeline(SearchOptions(model=model)).corpus, key_of(stored(id))
        wanted, *unwanted = scorer.encode(Wish.of(as_texts(q)[0], SearchOptions()).texts)
        seconds, scores = curve_of(scorer, scorer.without(wanted, unwanted), key)
        cells = np.arange(0, len(seconds), len(seconds) // _MOST_STRIP_CELLS + 1)
        peaks = np.maximum.reduceat(scores, cells).tolist() if len(cells) else []
        if model is None:
            return Match(seconds[cells].tolist(), peaks, {}, {})
        from reelseek.evaluate.explanation import attention_of_match

        video_weights, text_weights = attention_of_match(scorer, id, q)
        return Match(seconds[cells].tolist(), peaks, video_weights, text_weights)

    return router
