"""Cutting sound into windows that hold nothing but speech, so that Whisper never hears silence or music."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from reelseek.core.arrays import Array, offsets_of
from reelseek.extract.media.sound import SAMPLES_A_SECOND

WINDOW_SECONDS = 30
BLOCK_SECONDS = 120
"""So much sound is held at a time."""

_SILENT_LEVEL = 1e-4
# A window that gathered rare remarks for longer than this would leave a killed run nothing to go on from.
_LONGEST_WAIT_SECONDS = 600


@dataclass(frozen=True)
class Window:
    """Stretches of speech end to end.

    Attributes:
        starts_seconds: When each stretch starts in the video.
        offsets: Where each starts among the ``samples``, and then where the last one ends.
    """

    samples: Array
    starts_seconds: Array
    offsets: Array

    @classmethod
    def of(cls, stretches: list[tuple[float, Array]]) -> "Window":
        starts, samples = zip(*stretches, strict=True)
        return cls(np.concatenate(samples), np.array(starts), offsets_of(list(map(len, samples))))

    @property
    def end_seconds(self) -> float:
        return float(self.starts_seconds[-1] + (self.offsets[-1] - self.offsets[-2]) / SAMPLES_A_SECOND)

    def in_video(self, start: float, end: float) -> tuple[float, float]:
        """The video's times for a word. It is kept within one stretch: the one in which its middle lies."""
        bounds = self.offsets / SAMPLES_A_SECOND
        number = np.searchsorted(bounds[1:-1], (start + end) / 2)
        times = np.clip([start, end], bounds[number], bounds[number + 1]) - bounds[number]
        first, last = (times + self.starts_seconds[number]).round(2).tolist()
        return first, last


def speech_windows(blocks: Iterable[tuple[float, Array]]) -> Iterator[Window]:
    held, count = list[tuple[float, Array]](), 0
    for start, samples in _speech(blocks):
        is_full = count + len(samples) > WINDOW_SECONDS * SAMPLES_A_SECOND
        if held and (is_full or start - held[0][0] > _LONGEST_WAIT_SECONDS):
            yield Window.of(held)
            held, count = [], 0
        held.append((start, samples))
        count += len(samples)
    if held:
        yield Window.of(held)


def _speech(blocks: Iterable[tuple[float, Array]]) -> Iterator[tuple[float, Array]]:
    """The time and samples of each stretch between pauses. One that a block's end cuts is finished with the next."""
    unfinished: tuple[float, Array] | None = None
    for start, samples in blocks:
        if unfinished and abs(unfinished[0] + len(unfinished[1]) / SAMPLES_A_SECOND - start) < 0.1:
            start, samples = unfinished[0], np.concatenate([unfinished[1], samples])
        elif unfinished:
            yield unfinished
        unfinished = None
        for first, stop in _voiced(samples):
            stretch = start + first / SAMPLES_A_SECOND, samples[first:stop].copy()
            unfinished = stretch if stop >= len(samples) else None
            if not unfinished:
                yield stretch
    if unfinished:
        yield unfinished


def _voiced(samples: Array) -> list[tuple[int, int]]:
    if np.abs(samples).max(initial=0) < _SILENT_LEVEL:
        return []
    import reelseek.extract.encoders.onnx_runtime  # noqa: F401 - before the detector imports it with reporting on

    # isort: split
    from faster_whisper.vad import VadOptions, get_speech_timestamps

    options = VadOptions(
        min_speech_duration_ms=100, max_speech_duration_s=WINDOW_SECONDS - 1, min_silence_duration_ms=160
    )
    return [(each["start"], each["end"]) for each in get_speech_timestamps(samples, options)]
