"""Routes that search and verify."""

import asyncio
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, UploadFile

from reelseek.api.collection import Collection
from reelseek.core.errors import ReelseekError
from reelseek.core.names import suffix_of
from reelseek.evaluate.explanation import has_attention, text_attention, video_attention
from reelseek.extract.on_demand import StoredId
from reelseek.search.filters import Filter
from reelseek.search.hits import Hit
from reelseek.search.limits import LONGEST_QUERY, check_request
from reelseek.server import live_search
from reelseek.server.video_routes import VideoId, entry_of
from reelseek.store.shard import key_of
from reelseek.verify.verifier import Verdict

MOST_HITS = 1000
_MOST_STRIP_CELLS = 600

Text = Annotated[str, Query(max_length=LONGEST_QUERY, description="What to look for.")]
Count = Annotated[int, Query(ge=1, le=MOST_HITS, description="How many hits.")]
Pattern = Annotated[str | None, Query(max_length=500, pattern=r"^[^\x00]*$")]


@dataclass(frozen=True)
class Hits:
    hits: list[Hit]


@dataclass(frozen=True)
class Match:
    """How well each moment of a video matches a query and, for a LAFF model, each feature's weight."""

    seconds: list[float]
    scores: list[float]
    video_weights: dict[str, float]
    text_weights: dict[str, float]


_one_upload_at_a_time = threading.Lock()


@contextmanager
def _saved(uploads: Sequence[UploadFile]) -> Iterator[list[Path]]:
    """Uploads as temporary files. Of a client's file name, only a plain extension is kept."""
    with tempfile.TemporaryDirectory() as folder, _one_upload_at_a_time:
        suffixes = (re.sub(r"\W", "", suffix_of(upload.filename or ""), flags=re.ASCII)[:5] for upload in uploads)
        paths = [Path(folder, f"upload{number}.{suffix}") for number, suffix in enumerate(suffixes, 1)]
        for upload, path in zip(uploads, paths, strict=True):
            with path.open("wb") as file:
                shutil.copyfileobj(upload.file, file)
        try:
            yield paths
        except ReelseekError as error:
            raise ReelseekError(str(error).replace(folder + os.sep, "")) from error


def _as_json(hits: Sequence[Hit], query: str | None = None) -> Hits:
    """JSON cannot carry a path that is not UTF-8."""
    paths = (hit.path and hit.path.encode(errors="backslashreplace").decode() for hit in hits)
    return Hits([replace(hit, path=path, query=query or hit.query) for hit, path in zip(hits, paths, strict=True)])


def search_routes(videos: Collection, live: live_search.LiveSearch) -> APIRouter:
    router = APIRouter()

    def stored(video_id: str) -> StoredId:
        return StoredId(entry_of(videos.store, video_id)[0].video.id)

    @router.get("/search")
    async def search(
        q: Text, k: Count = 10, folder: Pattern = None, glob: Pattern = None, all_moments: bool = False
    ) -> Hits:
        """Search by text. `folder` and `glob` narrow it; `all_moments` lets a long video appear more than once."""
        check_request([q], k)
        return _as_json(
            await asyncio.wrap_future(live.submit(live_search.Query(q, k, Filter(folder, glob), all_moments)))
        )

    @router.get("/search/like")
    def search_like(id: VideoId, k: Count = 10) -> Hits:
        """Search by a stored video."""
        return _as_json(videos.search_like(stored(id), k=k))

    @router.post("/search/upload")
    def search_upload(file: UploadFile, k: Count = 10) -> Hits:
        """Search by an uploaded video or image, sent as the form field `file`. It is not kept."""
        with _saved([file]) as paths:
            return _as_json(videos.search_like(paths[0], k=k), file.filename or "upload")

    @router.get("/match")
    def match(id: VideoId, q: Text) -> Match:
        """How well each moment of a video matches a query, and each feature's weight under a LAFF model."""
        check_request([q], 1)
        searcher, key = live.searcher, key_of(stored(id))
        scorer, keys = searcher.scorer, np.array([key], np.uint64)
        seconds, scores = scorer.frame_scores(searcher.encode([q])[0], key, 0, np.inf)
        cells = np.arange(0, len(seconds), len(seconds) // _MOST_STRIP_CELLS + 1)
        weighed = has_attention(scorer) and all(feature.find(keys)[0] >= 0 for feature in scorer.features.values())
        return Match(
            seconds[cells].tolist(),
            np.maximum.reduceat(scores, cells).tolist() if len(cells) else [],
            video_attention(scorer, keys, [id]).row(0) if weighed else {},
            text_attention(scorer, [q], keep=False).row(0) if weighed else {},
        )

    @router.get("/verify")
    def verify(a: VideoId, b: VideoId, model: Pattern = None) -> Verdict:
        """Whether stored video `b` shows the steps of `a` in order, and where it does not."""
        return videos.verify(stored(a), stored(b), model=model)

    @router.post("/verify")
    def verify_upload(
        b: UploadFile, a: UploadFile | None = None, reference: Pattern = None, model: Pattern = None
    ) -> Verdict:
        """Verify the upload `b` against the upload `a`, or against the stored video `reference`."""
        if (a is None) == (reference is None):
            raise ReelseekError("Give either an upload 'a' or a stored 'reference'.")
        with _saved([b, a] if a else [b]) as paths:
            verdict = videos.verify(stored(reference) if reference else paths[-1], paths[0], model=model)
        return replace(verdict, a=reference or "a", b="b")

    return router
