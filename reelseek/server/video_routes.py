"""Routes that show stored videos. A file is reached only through its id."""

import io
import mimetypes
import tempfile
import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated

import numpy as np
from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import FileResponse, Response

from reelseek.core.files import digest, stats_of
from reelseek.core.hardware import core_count
from reelseek.core.names import VIDEO_SUFFIXES, suffix_of
from reelseek.extract.media.preview import thumbnail, write_preview
from reelseek.extract.sampling import Sampling
from reelseek.store.feature import Feature
from reelseek.store.shard import Entry, Status
from reelseek.store.store import Store

PREVIEW_SECONDS = 30
_THUMBNAIL_HEIGHT = 240
_PREVIEWS_KEPT = 32
_CACHED = {"Cache-Control": "private, max-age=300"}

VideoId = Annotated[str, Query(max_length=4096, description="A stored video's id.")]
Seconds = Annotated[float, Query(ge=0, le=1e7, description="Seconds from the start.")]


@dataclass(frozen=True)
class VideoDetails:
    """``has_file`` is false for vectors imported without one, and where the file is gone."""

    video_id: str
    duration_seconds: float
    status: str
    cause: str
    has_file: bool
    features: list[str]


def entry_of(store: Store, video_id: str) -> tuple[Entry, list[Feature]]:
    """A video's fullest entry, and the features that hold it."""
    held = [(e, f) for f in store.features() if (e := f.get(video_id)) and e.status <= Status.PARTIAL]
    if not held:
        raise HTTPException(404, "No video with that id is in the store.")
    held.sort(key=lambda pair: (not pair[0].video.fingerprint, not pair[0].video.path))
    return held[0][0], [feature for _, feature in held]


def _file_of(entry: Entry) -> Path | None:
    """An imported table can name any path, and a link can be turned, so only what looks like the video is served."""
    path = Path(entry.video.path)
    if not entry.video.path or not path.exists():
        return None
    extracted = entry.video.fingerprint and path.resolve() == path
    return path if extracted or (path.is_file() and suffix_of(path.resolve().name) in VIDEO_SUFFIXES) else None


def video_routes(store: Store) -> APIRouter:
    router, decoding = APIRouter(), threading.Semaphore(core_count())
    previews = tempfile.TemporaryDirectory(prefix="reelseek-previews-")

    def source(video_id: str) -> tuple[Path, int, float, float]:
        """The file, its stamp, its frame rate if it is a folder, and the last time that can be shown."""
        entry, features = entry_of(store, video_id)
        if (path := _file_of(entry)) is None:
            raise HTTPException(404, "That video's file is not available.")
        folder_fps = features[0].identity.sampling.get("folder_fps", Sampling.folder_fps)
        return path, path.stat().st_mtime_ns, folder_fps, entry.duration_seconds or np.inf

    @lru_cache(1024)
    def jpeg(path: Path, _stamp: int, seconds: float, folder_fps: float) -> bytes:
        with decoding:
            thumbnail(path, seconds, _THUMBNAIL_HEIGHT, folder_fps).save(buffer := io.BytesIO(), "jpeg", quality=82)
        return buffer.getvalue()

    @router.get("/videos")
    def videos(contains: Annotated[str, Query(max_length=500)] = "") -> list[str]:
        """Up to 50 ids that hold some text."""
        found: set[str] = set()
        for feature in store.features():
            ids = feature.column("id", feature.usable).astype("S")
            found.update(
                name.decode() for name in ids[np.strings.find(ids, contains.encode(errors="replace")) >= 0][:50]
            )
        return sorted(found)[:50]

    @router.get("/video")
    def video(id: VideoId) -> VideoDetails:
        """What the store knows of a video."""
        entry, features = entry_of(store, id)
        facts = entry.duration_seconds, entry.status.name.lower(), entry.cause, _file_of(entry) is not None
        return VideoDetails(id, *facts, sorted(feature.name for feature in features))

    @router.get("/thumbnail", response_class=Response)
    def thumbnail_at(id: VideoId, t: Seconds = 0) -> Response:
        """A JPEG of the moment `t`."""
        path, stamp, folder_fps, last = source(id)
        return Response(jpeg(path, stamp, round(min(t, last), 2), folder_fps), media_type="image/jpeg", headers=_CACHED)

    @router.get("/stream", response_class=FileResponse)
    def stream(id: VideoId) -> FileResponse:
        """The video's own file, with Range support."""
        path = source(id)[0]
        if path.is_dir():
            raise HTTPException(415, "That video is a folder of frames. Ask for its preview.")
        kind = mimetypes.guess_type(path.name)[0] or ""
        return FileResponse(path, media_type=kind if kind.startswith("video/") else "application/octet-stream")

    @router.get("/preview", response_class=FileResponse)
    def preview(id: VideoId, t: Seconds = 0) -> FileResponse:
        """Thirty silent seconds from `t` as H.264, for formats that browsers cannot play."""
        path, stamp, folder_fps, last = source(id)
        clip = Path(previews.name, f"{digest([id, stamp, t])}.mp4")
        with decoding:
            if not clip.exists():
                write_preview(path, clip, min(t, last), PREVIEW_SECONDS, folder_fps)
                kept = stats_of(clip.parent.glob("*.mp4"))
                for old in sorted(kept, key=lambda file: kept[file].st_mtime)[:-_PREVIEWS_KEPT]:
                    old.unlink(missing_ok=True)
        return FileResponse(clip, media_type="video/mp4", headers=_CACHED)

    return router
