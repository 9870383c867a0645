"""Routes that take hits out: as MP4 files, or as a timeline."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal
from zipfile import ZipFile

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Body, Query
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from reelseek.core.errors import ReelseekError
from reelseek.extract.media.clips import write_cut
from reelseek.search.cuts import Cut, cut_of, write_cuts
from reelseek.server.video_routes import Seconds, VideoId
from reelseek.store.store import Store

_MOST_HITS = 1000
_MOST_HOURS = 2

Pad = Annotated[float, Query(ge=0, le=3600, description="Seconds to add at each end.")]


@dataclass(frozen=True)
class Span:
    video_id: str
    start_seconds: float
    end_seconds: float


def _check_length(cuts: list[Cut]) -> None:
    if sum(cut.end_seconds - cut.start_seconds for cut in cuts) > _MOST_HOURS * 3600:
        raise ReelseekError(f"A download holds at most {_MOST_HOURS} hours. For more, use reelseek search --cut.")


def export_routes(store: Store) -> APIRouter:
    router, cutting = APIRouter(tags=["Cuts and timelines"]), CapacityLimiter(2)

    async def download(write: Callable[[Path], Path]) -> FileResponse:
        """Sends the file that ``write`` makes in an empty folder, which then goes."""
        folder = tempfile.TemporaryDirectory(prefix="reelseek-export-")
        try:
            path = await to_thread.run_sync(write, Path(folder.name), limiter=cutting)
        except BaseException:
            folder.cleanup()
            raise
        return FileResponse(path, filename=path.name, background=BackgroundTask(folder.cleanup))

    @router.get("/cut", response_class=FileResponse)
    async def cut(id: VideoId, start: Seconds, end: Seconds, pad: Pad = 0) -> FileResponse:
        """An MP4 of exactly one span, upright and with sound."""

        def write(folder: Path) -> Path:
            span = cut_of(store, Span(id, start, end), pad)
            _check_length([span])
            write_cut(span.footage, span.start_seconds, span.end_seconds, folder / span.file_name)
            return folder / span.file_name

        return await download(write)

    @router.post("/export", response_class=FileResponse)
    async def export(
        hits: Annotated[list[Span], Body(embed=True, min_length=1, max_length=_MOST_HITS)],
        format: Literal["zip", "otio", "edl", "xml"] = "zip",
        pad: Pad = 0,
    ) -> FileResponse:
        """Hits as a ZIP of MP4 files, or as a timeline. A search's answer can be sent as it is."""

        def write(folder: Path) -> Path:
            # A download has no place for a warning, so a hit without its file is refused and not left out.
            cuts = [cut_of(store, hit, pad) for hit in hits]
            if format != "zip":
                from reelseek.search.timelines import write_timeline

                return write_timeline(store, hits, folder / f"hits.{format}", pad=pad)
            _check_length(cuts)
            with ZipFile(folder / "hits.zip", "w") as archive:
                for path in write_cuts(store, hits, folder, pad=pad):
                    archive.write(path, path.name)
            return folder / "hits.zip"

        return await download(write)

    return router
