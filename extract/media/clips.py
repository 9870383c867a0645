"""A span of a video as H.264 and AAC: upright, at an even frame rate, and exact to the frame."""

import io
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.audio.frame import AudioFrame
from av.audio.stream import AudioStream
from av.container import OutputContainer
from av.video.frame import PictureType, VideoFrame
from av.video.reformatter import ColorRange, VideoReformatter
from av.video.stream import VideoStream

from reelseek.core.arrays import Array
from reelseek.core.files import atomic
from reelseek.extract.media.footage import SLACK_SECONDS, Footage, Header, header_of
from reelseek.extract.media.picture import Picture, Showable
from reelseek.extract.media.preview import side_by_side
from reelseek.extract.media.seeking import on_show
from reelseek.extract.media.soundtrack import SAMPLE_RATE, sound_from
from reelseek.extract.media.writing import as_yuv, even, take_shape

PREVIEW_SECONDS = 30
_PREVIEW_HEIGHT = 720
_CUT_HEIGHT = 8192
# By their numbers in ITU-T H.273: BT.709, unstated, and BT.601 twice.
_USUAL_COLOUR_TAGS = (1, 2, 5, 6)
_SRGB_CURVE = 13


def frames_of(start: float, end: float, fps: Fraction | float) -> range:
    """The numbers of the frames that are on show at some time of a span. There is always one."""
    first = math.floor((start + SLACK_SECONDS) * fps)
    return range(first, max(math.ceil((end - SLACK_SECONDS) * fps), first + 1))


def write_cut(footage: Footage, start: float, end: float, target: Path) -> None:
    """An MP4 at the video's own size."""
    header, flags = header_of(footage), {"movflags": "+faststart"}
    with atomic(target) as aside, av.open(str(aside), "w", format="mp4", options=flags) as container:
        options = {"preset": "veryfast", "crf": "18"}
        for packet in _encoded(container, footage, header, frames_of(start, end, header.fps), _CUT_HEIGHT, options):
            container.mux(packet)


def preview_from(footage: Footage, start: float) -> Iterator[bytes]:
    """A fragmented MP4 that a browser can play while it is made. It opens with the frame on show at ``start``."""
    header, made = header_of(footage), _Outlet()
    frames = frames_of(start, min(start + PREVIEW_SECONDS, footage.duration_seconds), header.fps)
    # Without B-frames, and without the sound's lead-in, no stamp is negative and the muxer shifts nothing.
    options = {"preset": "superfast", "tune": "zerolatency", "crf": "24", "g": str(math.ceil(header.fps))}
    flags = {"movflags": "empty_moov+default_base_moof+frag_keyframe", "flush_packets": "1"}
    with av.open(made, "w", format="mp4", options=flags) as container:
        for packet in _encoded(container, footage, header, frames, _PREVIEW_HEIGHT, options):
            if packet.pts >= 0:
                container.mux(packet)
            if made.parts:
                yield made.take()
    yield made.take()


class _Outlet(io.RawIOBase):
    """Takes a muxer's bytes, and cannot seek."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.parts.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        parts, self.parts = self.parts, []
        return b"".join(parts)


def _encoded(
    container: OutputContainer, footage: Footage, header: Header, frames: range, height: int, options: dict[str, str]
) -> Iterator[Any]:
    """Adds the streams, and yields their packets in the order of time."""
    step = 1 / header.fps
    pictures = container.add_stream("libx264", rate=header.fps, options=options)
    assert isinstance(pictures, VideoStream)
    pictures.codec_context.thread_type = "AUTO"
    track = None
    if header.has_sound:
        track = _SoundTrack(container, sound_from(footage, header, float(frames.start * step)), len(frames) * step)
    # The middle of each frame's time is safe from rounded stamps.
    shown, scaler = on_show(footage, header, (frames.start + 0.5) * step, float(step)), VideoReformatter()
    cameras: list[Showable] = []
    for number in range(len(frames)):
        # The last picture is held while the sound goes on.
        cameras = next(shown, cameras)
        frame = _as_frame(cameras, height, scaler)
        if number == 0:
            take_shape(pictures, frame)
        frame.pts, frame.time_base, frame.pict_type = number, step, PictureType.NONE
        yield from pictures.encode(frame)
        if track:
            yield from track.until((number + 1) * step)
    yield from pictures.encode()
    if track:
        yield from track.stream.encode()


def _as_frame(cameras: Sequence[Showable], height: int, scaler: VideoReformatter) -> VideoFrame:
    picture = cameras[0]
    if len(cameras) > 1 or not isinstance(picture, Picture) or not _is_as_shown(picture):
        return as_yuv(np.asarray(side_by_side(cameras, height)), scaler)
    scale = min(height / picture.size[1], 1)
    return scaler.reformat(picture.frame, even(picture.size[0] * scale), even(picture.size[1] * scale), "yuv420p")


def _is_as_shown(picture: Picture) -> bool:
    """Whether a frame can go to the encoder without the way through RGB, which takes as long as encoding."""
    frame = picture.frame
    return (
        frame.format.name in ("yuv420p", "yuv422p", "yuv420p10le", "yuv422p10le")
        and frame.color_range != ColorRange.JPEG
        and frame.colorspace in _USUAL_COLOUR_TAGS
        and frame.color_trc in (*_USUAL_COLOUR_TAGS, _SRGB_CURVE)
        and picture.converter.turn(frame) is None
    )


class _SoundTrack:
    def __init__(self, container: OutputContainer, sound: Iterator[Array], length_seconds: Fraction) -> None:
        stream = container.add_stream("aac", SAMPLE_RATE, layout="stereo", options={"aac_coder": "fast", "b": "192k"})
        assert isinstance(stream, AudioStream)
        self.stream, self._sound = stream, sound
        self._done, self._length = 0, round(length_seconds * SAMPLE_RATE)

    def until(self, seconds: Fraction) -> Iterator[Any]:
        while self._done < round(seconds * SAMPLE_RATE):
            samples = np.ascontiguousarray(next(self._sound)[:, : self._length - self._done])
            frame = AudioFrame.from_ndarray(samples, "s16p", "stereo")
            frame.sample_rate, frame.pts, frame.time_base = SAMPLE_RATE, self._done, Fraction(1, SAMPLE_RATE)
            self._done += frame.samples
            yield from self.stream.encode(frame)
