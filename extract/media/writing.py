"""Writing H.264, for cuts, the demo and benchmarks."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter

from reelseek.core.arrays import Array
from reelseek.core.files import atomic


def even(side: float) -> int:
    """H.264 keeps one colour for each two by two pixels."""
    return max(round(side) // 2 * 2, 2)


def as_yuv(pixels: Array, scaler: VideoReformatter) -> VideoFrame:
    """``(height, width, 3) uint8`` as the frame that an encoder takes."""
    frame = VideoFrame.from_ndarray(pixels, "rgb24")
    width, height = even(frame.width), even(frame.height)
    return scaler.reformat(frame, width, height, "yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")


def take_shape(stream: av.VideoStream, first: VideoFrame) -> None:
    """Give a stream its first frame's size and colour tags. The encoder scales later frames to that size."""
    context = stream.codec_context
    context.width, context.height, context.pix_fmt = first.width, first.height, "yuv420p"
    context.colorspace, context.color_primaries = first.colorspace, first.color_primaries
    context.color_trc = first.color_trc


def write_video(path: Path, frames: Iterable[Array], fps: int, *, codec: str = "libx264", **options: str) -> None:
    """Write ``(height, width, 3) uint8`` frames as an MP4 of the first one's size, rounded down to even."""
    flags, scaler = {"movflags": "+faststart"}, VideoReformatter()
    with atomic(path) as aside, av.open(str(aside), "w", format="mp4", options=flags) as container:
        stream = container.add_stream(codec, rate=fps, options={"preset": "veryfast", **options})
        assert isinstance(stream, av.VideoStream)
        for number, pixels in enumerate(frames):
            frame = as_yuv(pixels, scaler)
            if number == 0:
                take_shape(stream, frame)
            frame.pts, frame.time_base = number, Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
