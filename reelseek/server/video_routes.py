"""Routes that show videos. A file is reached only through an id, and only if it is the video that was extracted."""

import io
import itertools
import mimetypes
import re
import unicodedata
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Header, HTTPException, Query, UploadFile
from fastapi.responses import FileResponse, Response, StreamingResponse

from reelseek.core.errors import ReelseekError
from reelseek.core.hardware import core_count
from reelseek.core.objects import S3Object
from reelseek.extract.media.clips import preview_from
from reelseek.extract.media.containers import is_video_file
from reelseek.extract.media.footage import Footage, header_of
from reelseek.extract.media.preview import still
from reelseek.extract.originals import holdings_of, original_of
from reelseek.server.uploads import KeptUploads
from reelseek.store.feature import Feature
from reelseek.store.shard import Entry
from reelseek.store.store import Store

_THUMBNAIL_HEIGHT = 240
_MOST_IDS = 50
_PART_BYTES = 256 << 10
_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})")
_CACHED = {"Cache-Control": "private, max-age=300"}

VideoId = Annotated[str, Query(max_length=4096, description="A stored video's id.")]
Seconds = Annotated[float, Query(ge=0, le=1e7, description="Seconds from the start.")]


@dataclass(frozen=True)
class VideoDetails:
    """Without `has_file`, `trouble` says why. `media_type` is set where the file itself may suit a browser."""

    video_id: str
    duration_seconds: float
    status: str
    cause: str
    features: list[str]
    path: str | None = None
    has_file: bool = False
    trouble: str | None = None
    fps: float | None = None
    has_sound: bool = False
    media_type: str | None = None


def entry_of(store: Store, video_id: str) -> tuple[Entry, list[Feature]]:
    """A video's fullest entry, and the features that hold it."""
    held = holdings_of(store, video_id)
    return held[0][0], [feature for _, feature in held]


def _with_file(details: VideoDetails, footage: Footage) -> VideoDetails:
    header = header_of(footage)
    return replace(
        details,
        duration_seconds=footage.duration_seconds,
        has_file=True,
        fps=float(header.fps),
        has_sound=header.has_sound,
        media_type=header.media_type,
    )


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


@lru_cache(1024)
def _jpeg(footage: Footage, _stamp: int, seconds: float) -> bytes:
    buffer = io.BytesIO()
    still(footage, seconds, _THUMBNAIL_HEIGHT).save(buffer, "jpeg", quality=82)
    return buffer.getvalue()


def _relayed(source: S3Object, wanted: str, media_type: str) -> Response:
    """An object, or one range of it. It passes through here, since a signed link would give away a key's id."""
    size = source.stat().st_size
    start, end, status, headers = 0, size, 200, {"Accept-Ranges": "bytes"}
    if (given := _RANGE.fullmatch(wanted)) and any(given.groups()):
        first, last = given.groups()
        start = int(first) if first else max(size - int(last), 0)
        end = min(int(last) + 1, size) if first and last else size
        if start >= end:
            return Response(status_code=416, headers={"Content-Range": f"bytes */{size}"})
        status, headers["Content-Range"] = 206, f"bytes {start}-{end - 1}/{size}"

    def parts() -> Iterator[bytes]:
        with source.open() as file:
            file.seek(start)
            for at in range(start, end, _PART_BYTES):
                yield file.read(min(_PART_BYTES, end - at))

    return StreamingResponse(parts(), status, headers | {"Content-Length": str(end - start)}, media_type)


def video_routes(store: Store, uploads: KeptUploads) -> APIRouter:
    router = APIRouter(tags=["Videos"])
    # Work that waits at a limiter holds none of the threads that searches need.
    stills, previews = CapacityLimiter(core_count()), CapacityLimiter(max(core_count(), 2))

    def footage_of(video_id: str) -> Footage:
        return uploads.get(video_id) or original_of(store, video_id)

    @router.get("/videos")
    def videos(contains: Annotated[str, Query(max_length=500)] = "") -> list[str]:
        """Up to 50 ids that hold some text, in any letter case."""
        found, wanted = set[str](), _folded(contains)
        for feature in store.all_features():
            ids = (name.decode(errors="replace") for name in feature.column("id", feature.usable))
            found.update(itertools.islice((name for name in ids if wanted in _folded(name)), _MOST_IDS))
        return sorted(found)[:_MOST_IDS]

    @router.get("/video")
    def video(id: VideoId) -> VideoDetails:
        """What the store knows of a video, and how it can be played."""
        entry, features = entry_of(store, id)
        details = VideoDetails(
            video_id=id,
            duration_seconds=entry.duration_seconds,
            status=entry.status.name.lower(),
            cause=entry.cause,
            features=sorted(feature.name for feature in features),
            path=entry.video.path.encode(errors="replace").decode() or None,
        )
        try:
            return _with_file(details, original_of(store, id))
        except ReelseekError as error:
            return replace(details, trouble=str(error).encode(errors="replace").decode())

    @router.get("/video/named")
    def video_named(name: Annotated[str, Query(max_length=4096)]) -> VideoDetails:
        """The same, by a file name, a stem or the end of a path, as on the command line."""
        return video(store.video_names([name]).resolve([name], where="the store", typed=True)[name])

    @router.post("/uploads")
    def keep(file: UploadFile) -> VideoDetails:
        """Keep a video for a while. Its `video_id` then works with `thumbnail`, `stream` and `preview`."""
        video_id = uploads.keep(file)
        return _with_file(VideoDetails(video_id, 0, "uploaded", "", []), footage_of(video_id))

    @router.get("/thumbnail", response_class=Response)
    async def thumbnail(id: VideoId, t: Seconds = 0) -> Response:
        """A JPEG of the moment `t`."""

        def made() -> bytes:
            footage = footage_of(id)
            return _jpeg(footage, footage.path.stat().st_mtime_ns, min(t, footage.duration_seconds))

        return Response(await to_thread.run_sync(made, limiter=stills), media_type="image/jpeg", headers=_CACHED)

    @router.get("/stream", response_class=FileResponse)
    def stream(id: VideoId, range: Annotated[str, Header()] = "") -> Response:
        """The video's own file, with Range support."""
        path = footage_of(id).path
        if not is_video_file(path):
            raise HTTPException(415, "That video is not a video file. Ask for its preview.")
        kind = mimetypes.guess_type(path.name)[0] or ""
        kind = kind if kind.startswith("video/") else "application/octet-stream"
        return _relayed(path, range, kind) if isinstance(path, S3Object) else FileResponse(path, media_type=kind)

    @router.get("/preview", response_class=Response)
    async def preview(id: VideoId, t: Seconds = 0) -> Response:
        """Thirty seconds from `t` as H.264 and AAC, sent while they are made, for formats that browsers cannot play."""

        def made() -> Iterator[bytes]:
            footage = footage_of(id)
            yield from preview_from(footage, min(t, footage.duration_seconds))

        parts = made()

        async def next_part() -> bytes:
            return await to_thread.run_sync(lambda: next(parts, b""), limiter=previews)

        async def sent(part: bytes) -> AsyncIterator[bytes]:
            while part:
                yield part
                part = await next_part()

        # An error in making the first part can still be the answer.
        return StreamingResponse(sent(await next_part()), media_type="video/mp4", headers=_CACHED)

    return router
