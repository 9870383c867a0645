"""Writing H.264 files, for the demo, previews and benchmarks."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
from av.video.frame import VideoFrame

from reelseek.core.arrays import Array
from reelseek.core.files import atomic

_BT709 = 1


def write_video(path: Path, frames: Iterable[Array], fps: int, *, codec: str = "libx264", **options: str) -> None:
    """Write ``(height, width, 3) uint8`` frames as an MP4 of the first one's size, rounded down to even."""
    flags = {"movflags": "+faststart"}
    with atomic(path) as aside, av.open(str(aside), "w", format="mp4", options=flags) as container:
        stream = container.add_stream(codec, rate=fps, options={"preset": "veryfast", **options})
        assert isinstance(stream, av.VideoStream)
        for number, pixels in enumerate(frames):
            if number == 0:
                stream.height, stream.width = (max(side // 2 * 2, 2) for side in pixels.shape[:2])
                stream.pix_fmt = "yuv420p"
                stream.codec_context.colorspace = _BT709
            frame = VideoFrame.from_ndarray(pixels, "rgb24")
            frame = frame.reformat(
                stream.width, stream.height, "yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG"
            )
            frame.pts, frame.time_base = number, Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
