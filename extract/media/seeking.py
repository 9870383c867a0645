"""The pictures on show from some time on, found by seeking where a file allows it."""

import contextlib
import itertools
from collections.abc import Iterator

import av
import numpy as np
from av.video.stream import VideoStream

from reelseek.core.errors import ReelseekError
from reelseek.extract.media.containers import may_pass, open_container
from reelseek.extract.media.footage import SLACK_SECONDS, Footage, Header, decoded, named_errors
from reelseek.extract.media.picture import Converter, Picture, Showable
from reelseek.extract.media.reading import Source, cameras_of, open_source

# A seek may land after its target: in a transport stream, or where a frame leans on the group before its own.
_RUN_UPS_SECONDS = (0, 2, 10, 60)

Timed = Iterator[tuple[float, Showable]]
"""Pictures with their times, starting at or somewhat before the time asked for."""


def on_show(footage: Footage, header: Header, start: float, step: float) -> Iterator[list[Showable]]:
    """Each camera's picture at ``start`` and every ``step`` seconds after. A camera that ends early is held."""
    with named_errors(footage):
        if header.seeks:
            cameras = [_sought(footage, header, index, start) for index in header.cameras]
        else:
            source = open_source(footage.path, footage.folder_fps)
            cameras = [_counted(camera, delay, start) for camera, delay in cameras_of(source)]
        latest: dict[int, Showable] = {}
        for pictures in itertools.zip_longest(*(_every_step(camera, start, step) for camera in cameras)):
            latest |= {camera: picture for camera, picture in enumerate(pictures) if picture is not None}
            yield list(latest.values())


def _counted(source: Source, delay_seconds: float, seconds: float) -> Timed:
    times = source.timeline.seconds
    first = source.timeline.showing_at(np.array([seconds - delay_seconds]))[0]
    for number, picture in source.pictures(np.arange(first, len(times))):
        yield times[number] + delay_seconds, picture


def _sought(footage: Footage, header: Header, index: int, seconds: float) -> Timed:
    for target in (seconds - run_up for run_up in _RUN_UPS_SECONDS if run_up < seconds):
        pictures = _stream_from(footage, header, index, target)
        with contextlib.suppress(av.FFmpegError, StopIteration):
            first = next(pictures)
            if first[0] <= seconds + SLACK_SECONDS:
                return itertools.chain([first], pictures)
    return _stream_from(footage, header, index, 0)


def _stream_from(footage: Footage, header: Header, index: int, target: float) -> Timed:
    with open_container(footage.path) as container:
        stream = container.streams[index]
        assert isinstance(stream, VideoStream)
        tick, converter = float(stream.time_base or 1), Converter(float(stream.sample_aspect_ratio or 1))
        if target:
            container.seek(int((header.origin_seconds + target) / tick), stream=stream)
        # After a seek, nothing says when a frame without a stamp is shown.
        seconds = np.inf if target else 0.0
        for frame in decoded(container, stream, after_seek=target > 0):
            if header.late_ticks is None and frame.pts is not None:
                seconds = frame.pts * tick - header.origin_seconds
            elif header.late_ticks is not None and frame.dts is not None:
                seconds = (frame.dts - header.late_ticks) * tick
            yield seconds, Picture(frame, converter)
            seconds += 1 / header.fps


def _every_step(pictures: Timed, start: float, step: float) -> Iterator[Showable]:
    """Until the pictures end or break off."""
    due, current = start, None
    try:
        for at, picture in pictures:
            while current is not None and at > due + SLACK_SECONDS:
                yield current
                due += step
            current = picture
    except (av.FFmpegError, OSError) as error:
        if current is None or may_pass(error):
            raise
    if current is None:
        raise ReelseekError("no frame could be decoded")
    yield current
