"""Thumbnails and short playable clips. They seek straight to a time, without the scan that extraction makes."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.stream import VideoStream
from PIL import Image

from reelseek.core.errors import ReelseekError, first_line
from reelseek.extract.frame_folders import is_image
from reelseek.extract.media.containers import camera_streams, decoder_of, demux, may_jump, open_container
from reelseek.extract.media.picture import Converter, Picture, Showable
from reelseek.extract.media.reading import open_source
from reelseek.extract.media.writing import write_video

_PREVIEW_FPS = 12
_PREVIEW_HEIGHT = 360

Timed = Iterator[tuple[float, Showable]]
"""Pictures with their times, starting at or somewhat before the time asked for."""


def _cameras_from(path: Path, seconds: float, folder_fps: float) -> list[Timed]:
    if path.is_dir() or is_image(path.name):
        source = open_source(path, folder_fps)
        times = source.timeline.seconds
        first = source.timeline.showing_at(np.array([seconds]))[0]
        return [((times[number], still) for number, still in source.pictures(np.arange(first, len(times))))]
    with open_container(path) as container:
        streams = camera_streams(path, container)
        main = streams[0]
        origin = main.start_time
        if may_jump(container):
            # A recording of a broadcast opens with frames that cannot be shown.
            origin = next((frame.pts for frame in _frames(container, main)), origin)
        origin_seconds = None if origin is None else float(origin * (main.time_base or 1))
        return [_stream_from(path, stream.index, origin_seconds, seconds) for stream in streams]


def _stream_from(path: Path, index: int, origin_seconds: float | None, seconds: float) -> Timed:
    with open_container(path) as container:
        stream = container.streams[index]
        assert isinstance(stream, VideoStream)
        tick, converter = float(stream.time_base or 1), Converter(float(stream.sample_aspect_ratio or 1))
        # Transport streams seek to any packet, so start early enough to meet a key frame.
        target = seconds - 10 if may_jump(container) else seconds
        if target > 0 and origin_seconds is not None:
            container.seek(int((origin_seconds + target) / tick), stream=stream)
        for count, frame in enumerate(_frames(container, stream)):
            if frame.pts is None:
                yield count / float(stream.guessed_rate or 25), Picture(frame, converter)
            else:
                yield frame.pts * tick - (origin_seconds or 0), Picture(frame, converter)


def _frames(container: InputContainer, stream: VideoStream) -> Iterator[VideoFrame]:
    decoder = decoder_of(stream)
    for packet in itertools.chain(demux(container, [stream]), [None]):
        with contextlib.suppress(av.InvalidDataError):
            yield from decoder.decode(packet)


def _every_step(pictures: Timed, start: float, step: float) -> Iterator[Showable]:
    """What is on show at ``start`` and every ``step`` seconds after, until the pictures end or break off."""
    due, current = start, None
    try:
        for at, picture in pictures:
            while current is not None and at > due + 1e-3:
                yield current
                due += step
            current = picture
    except (av.FFmpegError, OSError):
        if current is None:
            raise
    if current is not None:
        yield current


def _shown(path: Path, start: float, step: float, height: int, folder_fps: float) -> Iterator[Image.Image]:
    """A picture for every ``step`` seconds from ``start``. A camera that ends before the others is held."""
    latest: dict[int, Image.Image] = {}
    try:
        cameras = [_every_step(pictures, start, step) for pictures in _cameras_from(path, start, folder_fps)]
        for pictures in itertools.zip_longest(*cameras):
            latest |= {n: _shrunk(picture, height) for n, picture in enumerate(pictures) if picture is not None}
            yield _side_by_side(list(latest.values()))
    except (av.FFmpegError, OSError, ReelseekError) as error:
        raise ReelseekError(f"Cannot show '{path.name}': {first_line(error)}.") from error
    if not latest:
        raise ReelseekError(f"Cannot show '{path.name}': no frame could be decoded.")


def _side_by_side(images: list[Image.Image]) -> Image.Image:
    height = images[0].height
    scaled = [image.resize((max(round(image.width * height / image.height), 1), height)) for image in images]
    return Image.fromarray(np.hstack([np.asarray(image) for image in scaled]))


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
