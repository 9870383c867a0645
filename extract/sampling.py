"""Which frames of a video an encoder sees, and how they are cut to its size."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError

MAX_FPS = 240
MAX_FRAMES = 10_000
_SLACK_SECONDS = 1e-3


@dataclass(frozen=True)
class Sampling:
    """When to take a row.

    Attributes:
        fps: Rows a second, starting at 0. Ignored if ``frames`` is set.
        frames: This many rows a video, at the centres of equal parts.
        exact: Never take a nearby key frame in place of the frame on show. Slower on most footage.
        folder_fps: The frame rate of folders of images, which carry none.
        least_frames: If set, a video gets about ``fps`` rows a second but at least this many, at the centres of
            equal parts. For a costly encoder that needs only a glance at each scene.
    """

    fps: float = 1.0
    frames: int | None = None
    exact: bool = False
    folder_fps: float = 25.0
    least_frames: int = 0

    def __post_init__(self) -> None:
        for name, rate in (("fps", self.fps), ("folder-fps", self.folder_fps)):
            if not 0 < rate <= MAX_FPS:
                raise ReelseekError(f"--{name} must be above 0 and at most {MAX_FPS}, not {rate:g}.")
        if self.frames is not None and not 0 < self.frames <= MAX_FRAMES:
            raise ReelseekError(f"--frames must be from 1 to {MAX_FRAMES:,}, not {self.frames}.")
        if not 0 <= self.least_frames <= MAX_FRAMES:
            raise ReelseekError(f"least_frames must be from 0 to {MAX_FRAMES:,}, not {self.least_frames}.")

    def as_stored(self) -> dict[str, Any]:
        """The fields as a feature's identity records them. One that is newer than the format shows only if set."""
        fields = asdict(self)
        if not self.least_frames:
            del fields["least_frames"]
        return fields


@dataclass(frozen=True)
class Framing:
    """The pictures that an encoder takes: resized, then centre-cropped or padded to ``height`` x ``width``.

    Attributes:
        resize: The shorter side's length (the longer's with ``pad``), or a ``(height, width)`` to squash to.
            By default, just enough to cover the crop.
        crop_rounds_down: An odd margin is split as transformers does it, not as torchvision does.
        clip_frames: Frames in a clip, or 0 for an encoder of single frames.
        clip_seconds: The time that a clip spans.
    """

    height: int
    width: int
    resize: int | tuple[int, int] | None = None
    interpolation: Literal["bicubic", "bilinear", "bilinear-aliased", "lanczos", "nearest"] = "bicubic"
    pad: bool = False
    crop_rounds_down: bool = False
    clip_frames: int = 0
    clip_seconds: float = 0.0

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one input, which is uint8 RGB."""
        return (*([self.clip_frames] if self.clip_frames else []), self.height, self.width, 3)

    def resized(self, width: int, height: int) -> tuple[int, int]:
        """The ``(width, height)`` that a picture is resized to before the crop."""
        if isinstance(self.resize, tuple):
            return self.resize[1], self.resize[0]
        side = self.resize or max(self.height, self.width)
        if self.pad:
            scale = side / max(width, height)
            return max(round(width * scale), 1), max(round(height * scale), 1)
        return (side, int(side * height / width)) if width <= height else (int(side * width / height), side)


@dataclass(frozen=True)
class Timeline:
    """When each frame of a video starts, counted from the first one shown, and which are key frames."""

    seconds: Array
    duration_seconds: float
    keyframes: Array

    def showing_at(self, instants: Array) -> Array:
        return np.maximum(np.searchsorted(self.seconds, instants + _SLACK_SECONDS, "right") - 1, 0)


def choose(timeline: Timeline, sampling: Sampling, framing: Framing) -> tuple[Array, Array]:
    """Each row's frame numbers, shaped ``(rows, frames a row)``, and its time in seconds."""
    duration = timeline.duration_seconds
    parts = _equal_parts(timeline, sampling)
    count = parts or max(math.ceil((duration - _SLACK_SECONDS) * sampling.fps), 1)
    if framing.clip_frames:
        return _clips(timeline, count, framing)
    interval = duration / count if parts else 1 / sampling.fps
    instants = (np.arange(count) + (0.5 if parts else 0)) * interval
    frames = timeline.showing_at(instants)
    if not sampling.exact:
        frames = _prefer_keyframes(timeline, frames, instants, interval)
    starts = timeline.seconds[frames]
    # A frame that has been held since before this interval is timed by when it was sampled.
    held = starts < instants - interval / 2 - _SLACK_SECONDS
    return frames[:, None], np.where(held, instants, starts)


def _equal_parts(timeline: Timeline, sampling: Sampling) -> int | None:
    if sampling.frames or not sampling.least_frames:
        return sampling.frames
    least = min(sampling.least_frames, len(timeline.seconds))
    return max(round(timeline.duration_seconds * sampling.fps), least)


def _prefer_keyframes(timeline: Timeline, frames: Array, instants: Array, interval: float) -> Array:
    """A key frame decodes by itself, so take the nearest one within half an interval."""
    if not len(timeline.keyframes):
        return frames
    times = timeline.seconds[timeline.keyframes]
    after = np.minimum(np.searchsorted(times, instants), len(times) - 1)
    before = np.maximum(after - 1, 0)
    nearest = np.where(np.abs(instants - times[before]) <= np.abs(times[after] - instants), before, after)
    shift = times[nearest] - instants
    close = (-interval / 2 <= shift) & (shift < interval / 2)
    # In slide shows and GIFs the frame on show may be a key frame already.
    return np.where(close & ~np.isin(frames, timeline.keyframes), timeline.keyframes[nearest], frames)


def _clips(timeline: Timeline, most: int, framing: Framing) -> tuple[Array, Array]:
    """Clips spread evenly, no denser than end to end, each timed by its middle."""
    duration = timeline.duration_seconds
    span = min(framing.clip_seconds, duration)
    count = min(most, max(round(duration / framing.clip_seconds), 1))
    starts = np.clip((np.arange(count) + 0.5) * duration / count - span / 2, 0, duration - span)
    steps = (np.arange(framing.clip_frames) + 0.5) * span / framing.clip_frames
    return timeline.showing_at(starts[:, None] + steps), starts + span / 2
