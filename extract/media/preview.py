"""Thumbnails and short playable clips. They seek straight to a time, without the scan that extraction makes."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image

from reelseek.core.errors import ReelseekError, first_line
from reelseek.extract.media.images import ImageSequence
from reelseek.extract.media.packets import may_jump
from reelseek.extract.media.picture import Converter, Picture, Showable
from reelseek.extract.media.video_file import open_stream
from reelseek.extract.media.writing import write_video
from reelseek.extract.sources import is_image

_PREVIEW_FPS = 12
_PREVIEW_HEIGHT = 360


def _pictures_from(path: Path, seconds: float, folder_fps: float) -> Iterator[tuple[float, Showable]]:
    """Timed pictures, starting at or somewhat before ``seconds``."""
    if path.is_dir() or is_image(path.name):
        frames = ImageSequence(path, folder_fps)
        times = frames.timeline.seconds
        first = frames.timeline.showing_at(np.array([seconds]))[0]
        yield from ((times[number], still) for number, still in frames.pictures(np.arange(first, len(times))))
        return
    container, stream = open_stream(path)
    with container:
        tick, origin = float(stream.time_base or 1), stream.start_time or 0
        converter = Converter(float(stream.sample_aspect_ratio or 1))
        # Transport streams seek to any packet, so start early enough to meet a key frame.
        if (target := seconds - (10 if may_jump(container) else 0)) > 0 and stream.start_time is not None:
            container.seek(origin + int(target / tick), stream=stream)
        for count, frame in enumerate(container.decode(stream)):
            at = count / float(stream.guessed_rate or 25) if frame.pts is None else (frame.pts - origin) * tick
            yield at, Picture(frame, converter)


def _shown(path: Path, start: float, step: float, height: int, folder_fps: float) -> Iterator[Image.Image]:
    """What is on show at ``start`` and every ``step`` seconds after, until the video ends."""
    due, current, failure = start, None, "no frame could be decoded"
    try:
        for at, picture in _pictures_from(path, start, folder_fps):
            while current is not None and at > due + 1e-3:
                yield _shrunk(current, height)
                due += step
            current = picture
    except (av.FFmpegError, OSError) as error:
        failure = first_line(error)
    if current is None:
        raise ReelseekError(f"Cannot show '{path.name}': {failure}.")
    yield _shrunk(current, height)


def _shrunk(picture: Showable, height: int) -> Image.Image:
    scale = min(height / picture.size[1], 1)
    size = max(round(picture.size[0] * scale), 2), max(round(picture.size[1] * scale), 2)
    return picture.image(size).resize(size)


def thumbnail(path: Path, seconds: float, height: int, folder_fps: float) -> Image.Image:
    return next(_shown(path, seconds, 1, height, folder_fps))


def write_preview(path: Path, target: Path, start_seconds: float, length_seconds: float, folder_fps: float) -> None:
    """A small silent H.264 clip, for formats that browsers cannot play."""
    images = _shown(path, start_seconds, 1 / _PREVIEW_FPS, _PREVIEW_HEIGHT, folder_fps)
    write_video(target, map(np.asarray, itertools.islice(images, int(length_seconds * _PREVIEW_FPS))), _PREVIEW_FPS)
