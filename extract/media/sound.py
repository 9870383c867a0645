"""A video's sound as one channel, a piece at a time, on the clock of its pictures."""

from collections.abc import Callable, Iterator

import av
import numpy as np
from av.audio.frame import AudioFrame
from av.container import InputContainer

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError
from reelseek.core.places import File
from reelseek.extract.media.containers import demux, may_jump, open_container

SAMPLES_A_SECOND = 16_000
_GAP_SECONDS = 0.25


def first_picture_seconds(container: InputContainer) -> float:
    """Where a video's times count from, on the file's own clock."""
    stream = container.streams.best("video")
    return float((stream.start_time or 0) * (stream.time_base or 0)) if stream else 0.0


class Sound:
    """A file's main sound track.

    Attributes:
        damage: Why some of it could not be read, if so.
    """

    def __init__(self, path: File, tick: Callable[[], None] = lambda: None) -> None:
        self._path, self._tick, self.damage = path, tick, ""

    def pieces(self, from_seconds: float = 0.0) -> Iterator[tuple[float, Array]]:
        """The time and float32 samples of each piece. The next starts where it ends, unless the sound has a gap.

        Sound may start before the first picture, at a time below 0.
        """
        resampler, layout, clock = av.AudioResampler(), None, None
        with open_container(self._path) as container:
            origin, stamps_are_true = first_picture_seconds(container), not may_jump(container)
            for frame in self._frames(container):
                stated = (frame.time or 0) - origin
                if clock is None or (stamps_are_true and stated > clock + _GAP_SECONDS):
                    clock = stated
                start, clock = clock, clock + frame.samples / frame.sample_rate
                if from_seconds and clock <= from_seconds:
                    continue
                # A broadcast changes its channels between programmes.
                if layout != (frame.format.name, frame.layout.name, frame.sample_rate):
                    layout = frame.format.name, frame.layout.name, frame.sample_rate
                    resampler = av.AudioResampler("flt", "mono", SAMPLES_A_SECOND)
                frame.pts = None
                for mono in resampler.resample(frame):
                    yield start, mono.to_ndarray()[0]

    def _frames(self, container: InputContainer) -> Iterator[AudioFrame]:
        if not container.streams.audio:
            return
        stream = container.streams.best("audio") or container.streams.audio[0]
        if stream.codec_context is None:
            raise ReelseekError("no decoder for this video's sound")
        for packet in demux(container, [stream]):
            self._tick()
            try:
                yield from packet.decode()
            except av.FFmpegError as error:
                self.damage = f"some sound is damaged: {error.strerror}"


def in_blocks(pieces: Iterator[tuple[float, Array]], seconds: float) -> Iterator[tuple[float, Array]]:
    """Pieces joined into blocks of about this length. A block ends early at a gap."""
    block_start, held, count = 0.0, list[Array](), 0
    for start, samples in pieces:
        held_seconds = count / SAMPLES_A_SECOND
        if held and (held_seconds >= seconds or start > block_start + held_seconds + _GAP_SECONDS):
            yield block_start, np.concatenate(held)
            held, count = [], 0
        if not held:
            block_start = start
        held.append(samples)
        count += len(samples)
    if held:
        yield block_start, np.concatenate(held)
