"""A video's sound from some time on, as one unbroken run of stereo samples."""

import contextlib
import itertools
from collections.abc import Iterator

import av
import numpy as np
from av.audio.frame import AudioFrame
from av.audio.resampler import AudioResampler

from reelseek.core.arrays import Array
from reelseek.extract.media.containers import demux, open_container
from reelseek.extract.media.footage import Footage, Header, sound_stream

SAMPLE_RATE = 48_000
# Decoders need a run-up, and sound is stored somewhat apart from its pictures.
_RUN_UP_SECONDS = 2
# Stamps are rounded. Less than this is no gap, and mending it would click.
_LEAST_GAP = SAMPLE_RATE // 25
_SILENCE = np.zeros((2, 1024), np.int16)


def sound_from(footage: Footage, header: Header, start: float) -> Iterator[Array]:
    """``(2, samples) int16`` without end. Where the file has no sound, there is silence."""
    done = 0
    for seconds, samples in _resampled(_timed_frames(footage, header, start)):
        gap = round((seconds - start) * SAMPLE_RATE) - done
        if done and abs(gap) < _LEAST_GAP:
            gap = 0
        for filled in range(0, gap, _SILENCE.shape[1]):
            yield _SILENCE[:, : gap - filled]
        samples = samples[:, max(-gap, 0) :]
        done += max(gap, 0) + samples.shape[1]
        if samples.size:
            yield samples
    yield from itertools.repeat(_SILENCE)


def _timed_frames(footage: Footage, header: Header, start: float) -> Iterator[tuple[float, AudioFrame]]:
    with open_container(footage.path) as container, contextlib.suppress(av.FFmpegError):
        stream, earliest = sound_stream(container), start - _RUN_UP_SECONDS
        assert stream is not None
        if header.seeks and earliest > 0:
            container.seek(int((header.origin_seconds + earliest) * av.time_base))
        tick, seconds = float(stream.time_base or 0), 0.0
        for number, packet in enumerate(demux(container, [stream])):
            if packet.pts is not None and (header.seeks or number == 0):
                seconds = packet.pts * tick - header.origin_seconds
            if seconds < earliest and packet.duration:
                seconds += packet.duration * tick
                continue
            with contextlib.suppress(av.InvalidDataError):
                for frame in packet.decode():
                    # The decoder may have dropped the encoder's lead-in.
                    if header.seeks and frame.pts is not None:
                        seconds = frame.pts * tick - header.origin_seconds
                    yield seconds, frame
                    seconds += frame.samples / frame.sample_rate


def _resampled(frames: Iterator[tuple[float, AudioFrame]]) -> Iterator[tuple[float, Array]]:
    """A broadcast changes its channels midway, and a resampler takes only one kind."""
    for _, alike in itertools.groupby(frames, lambda pair: (pair[1].layout.name, pair[1].format.name, pair[1].rate)):
        resampler = AudioResampler("s16p", "stereo", SAMPLE_RATE)
        for seconds, frame in alike:
            frame.pts = None
            for part in resampler.resample(frame):
                yield seconds, part.to_ndarray()
                seconds += part.samples / SAMPLE_RATE
