"""Constructed footage for timing: real pictures, at sizes and lengths that the benchmark sets lack."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image

from reelseek.core.arrays import Array
from reelseek.extract.media.writing import write_video
from reelseek.extract.sources import find_videos

_FPS = 30
_SIZE = 1920, 1080


def loop_video(source: Path, target: Path, seconds: float) -> None:
    """Repeat a video without re-encoding it."""
    with av.open(str(target), "w") as output:
        stream, offset, elapsed = None, 0, 0.0
        while elapsed < seconds:
            with av.open(str(source)) as container:
                video = container.streams.video[0]
                stream = stream or output.add_stream_from_template(video)
                for packet in container.demux(video):
                    if packet.pts is not None and packet.dts is not None:
                        packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, stream
                        output.mux(packet)
                offset += video.duration or 0
                elapsed = float(offset * (video.time_base or 1))


def _enlarged(videos: Path, size: tuple[int, int], seconds: int) -> Iterator[Array]:
    """A second of panning over one frame of each video, with grain so that it takes a camera's bit rate."""
    grain = np.random.default_rng(0).integers(0, 6, (size[1] + _FPS, size[0], 1), np.uint8)
    for found in find_videos([videos])[:seconds]:
        with av.open(found.path) as container:
            frames = list(container.decode(video=0))
        image: Image.Image = frames[len(frames) // 2].to_image()
        wide = np.minimum(np.asarray(image.resize((size[0] + 4 * _FPS, size[1]))), 250)
        for step in range(_FPS):
            yield wide[:, 4 * step : 4 * step + size[0]] + grain[step : step + size[1]]


def footage(
    videos: Path, out: Path, group: int = _FPS, seconds: int = 8, loops: int = 3, files: int = 4
) -> dict[str, object]:
    """Make FILES 1080p H.264 videos in OUT from the frames of VIDEOS, with a key frame in every GROUP frames."""
    piece = out / ".piece.mp4"
    write_video(piece, _enlarged(videos, _SIZE, seconds), _FPS, g=str(group), sc_threshold="0", b="8M")
    for number in range(files):
        loop_video(piece, out / f"{number}.mp4", seconds * loops)
    return {"megabits_per_second": piece.stat().st_size * 8e-6 / seconds}


COMMANDS = (footage,)
