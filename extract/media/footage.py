"""A video to show or cut, and what its header says. Nothing here reads a whole file."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from reelseek.core.errors import ReelseekError, first_line
from reelseek.core.places import File
from reelseek.extract.frame_folders import is_image
from reelseek.extract.media.containers import camera_streams, decoder_of, demux, is_mp4, may_jump, open_container
from reelseek.extract.sampling import MAX_FPS, Sampling

SLACK_SECONDS = 1e-3
"""Stored times are rounded, so one that is this close to a frame's start means that frame."""

_LENGTH_SLACK_SECONDS = 2
_USUAL_FPS = Fraction(25)
_WEB_CODECS = {
    "h264": "avc1.640028",
    "hevc": "hvc1.1.6.L120.B0",
    "av1": "av01.0.08M.08",
    "vp9": "vp09.00.40.08",
    "vp8": "vp8",
    "aac": "mp4a.40.2",
    "mp3": "mp3",
    "opus": "opus",
    "vorbis": "vorbis",
    "flac": "flac",
}
_WEBM_CODECS = {"av1", "vp9", "vp8", "opus", "vorbis"}


@dataclass(frozen=True)
class Footage:
    """A video file, animation or folder of frames. ``duration_seconds`` is as extraction found it, or 0 if unknown."""

    path: File
    folder_fps: float = Sampling.folder_fps
    duration_seconds: float = 0


@dataclass(frozen=True)
class Header:
    """How footage is timed.

    Attributes:
        cameras: The streams that hold its pictures. Images have none.
        origin_seconds: When the first frame is shown, on the file's own clock.
        late_ticks: Where frames carry no stamps of their own, by how much those that they leave the decoder with lag.
        seeks: Whether the stamps lead to a time. Otherwise the file must be counted through from its start.
        timecode: The first frame's, as the camera wrote it.
        media_type: With its codecs, if a browser that has those would play the file as it is, on the true clock.
    """

    fps: Fraction
    cameras: tuple[int, ...] = ()
    origin_seconds: float = 0
    late_ticks: int | None = None
    seeks: bool = False
    has_sound: bool = False
    timecode: str | None = None
    media_type: str | None = None


@contextlib.contextmanager
def named_errors(footage: Footage) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError, ReelseekError) as error:
        raise ReelseekError(f"Cannot show '{footage.path.name}': {first_line(error)}.") from error


def header_of(footage: Footage) -> Header:
    if footage.path.is_dir() or is_image(footage.path.name):
        return Header(Fraction(footage.folder_fps).limit_denominator(1001))
    with named_errors(footage), open_container(footage.path) as container:
        cameras, sound = camera_streams(footage.path, container), sound_stream(container)
        main = cameras[0]
        origin, late_ticks = main.start_time, None
        if container.format.name == "avi" and main.codec_context.has_b_frames:
            late_ticks = next((frame.dts for frame in decoded(container, main)), None)
        elif may_jump(container):
            # A recording of a broadcast opens with frames that cannot be shown.
            origin = next((frame.pts for frame in decoded(container, main)), origin)
        origin_seconds = float((origin or 0) * (main.time_base or 1))
        is_plain = len(cameras) == 1 and abs(origin_seconds) <= SLACK_SECONDS
        tags = [container.metadata, *(stream.metadata for stream in container.streams)]
        return Header(
            fps=_fps_of(main),
            cameras=tuple(camera.index for camera in cameras),
            origin_seconds=origin_seconds,
            late_ticks=late_ticks,
            seeks=origin is not None and not _has_jumps(container, origin_seconds, footage.duration_seconds),
            has_sound=sound is not None,
            timecode=next((each["timecode"] for each in tags if "timecode" in each), None),
            media_type=_media_type(container, main, sound) if is_plain else None,
        )


def sound_stream(container: InputContainer) -> AudioStream | None:
    stream = container.streams.best("audio")
    return stream if isinstance(stream, AudioStream) and stream.codec_context is not None else None


def decoded(container: InputContainer, stream: VideoStream, *, after_seek: bool = False) -> Iterator[VideoFrame]:
    """Frames from where the container stands. Damaged ones are passed over."""
    decoder, packets = decoder_of(stream), demux(container, [stream])
    decoder.thread_type = "AUTO"
    if after_seek and container.format.name == "mpeg":
        # A program stream stamps blocks of bytes, and the first after a seek gives its stamp to the wrong frame.
        packets = itertools.dropwhile(lambda packet: packet.pos is None, itertools.islice(packets, 1, None))
    if after_seek:
        packets = itertools.dropwhile(lambda packet: not packet.is_keyframe, packets)
    for packet in itertools.chain(packets, [None]):
        with contextlib.suppress(av.InvalidDataError):
            yield from decoder.decode(packet)


def _fps_of(stream: VideoStream) -> Fraction:
    """Uneven frames can make FFmpeg guess the rate of the clock itself."""
    for rate in (stream.guessed_rate, stream.average_rate):
        if rate and float(rate) <= MAX_FPS:
            return Fraction(rate.numerator, rate.denominator)
    return _USUAL_FPS


def _has_jumps(container: InputContainer, origin_seconds: float, duration_seconds: float) -> bool:
    """The stamps of joined recordings restart or leap, and so do not end where the video does."""
    if not (may_jump(container) and duration_seconds):
        return False
    end_seconds = ((container.start_time or 0) + (container.duration or 0)) / av.time_base
    return abs(end_seconds - origin_seconds - duration_seconds) > _LENGTH_SLACK_SECONDS


def _media_type(container: InputContainer, pictures: VideoStream, sound: AudioStream | None) -> str | None:
    codecs = [stream.codec_context.codec.canonical_name for stream in (pictures, sound) if stream is not None]
    # Browsers that claim a codec may still lack its other layouts.
    is_usual = pictures.codec_context.pix_fmt in ("yuv420p", "yuvj420p")
    is_ten_bit = pictures.codec_context.pix_fmt == "yuv420p10le" and codecs[0] != "h264"
    if not (is_usual or is_ten_bit) or not _WEB_CODECS.keys() >= set(codecs):
        return None
    if is_mp4(container):
        kind = "mp4"
    elif container.format.name.startswith("matroska,") and container.duration:
        kind = "webm" if _WEBM_CODECS.issuperset(codecs) else "x-matroska"
    else:
        return None
    return f'video/{kind}; codecs="{", ".join(_WEB_CODECS[codec] for codec in codecs)}"'
