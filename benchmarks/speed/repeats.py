"""How many of a fixed camera's frames could take an earlier frame's vector, and what that does to fidelity."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from reelseek.benchmarks.speed.gate import cosines_of, in_batches, verdict
from reelseek.core.arrays import Array, unit
from reelseek.core.hardware import Hardware
from reelseek.extract.decode_worker import repeats as is_repeat
from reelseek.extract.encoders.loading import load_encoder
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.media.reading import Request, open_source, read_rows
from reelseek.extract.sampling import Sampling
from reelseek.extract.sources import find_videos

_BLOCK_PIXELS = 8


@dataclass(frozen=True)
class _Frame:
    pixels: Array
    vector: Array


Rule = Callable[[_Frame, _Frame], bool]
"""Whether a frame may take the vector of the last one that was encoded."""


def _blocks_within(levels: int) -> Rule:
    """Averaging blocks removes sensor noise, and taking away the median change removes flicker."""

    def rule(frame: _Frame, encoded: _Frame) -> bool:
        change = frame.pixels.astype(np.float32) - encoded.pixels
        blocks = change.reshape(len(change) // _BLOCK_PIXELS, _BLOCK_PIXELS, -1, _BLOCK_PIXELS, 3).mean((1, 3))
        return bool(np.abs(blocks - np.median(blocks, (0, 1))).max() < levels)

    return rule


def _oracle(cosine: float) -> Rule:
    """Knows the frame's own vector, which no real rule can."""
    return lambda frame, encoded: bool(frame.vector @ encoded.vector >= cosine)


def _stand_ins(frames: list[_Frame], rule: Rule) -> list[_Frame]:
    chosen = [frames[0]]
    for frame in frames[1:]:
        chosen.append(chosen[-1] if rule(frame, chosen[-1]) else frame)
    return chosen


def repeats(videos: Path, feature: str = "clip") -> list[dict[str, Any]]:
    """Try rules for reusing vectors on VIDEOS, in float32, so that reuse is the only error."""
    encoder = load_encoder(Spec.parse(feature), Hardware("cpu", "float32")).encoder
    request, recordings = {"": Request(encoder.framing, Sampling())}, []
    for video in find_videos([videos]):
        pixels = np.stack([row for _, _, row in read_rows(open_source(Path(video.path)), request)])
        recordings.append(list(map(_Frame, pixels, unit(in_batches(encoder.encode, pixels, 8)))))
    rules: dict[str, Rule] = {
        "reelseek's": lambda frame, encoded: is_repeat(frame.pixels, encoded.pixels),
        **{f"blocks within {levels} levels": _blocks_within(levels) for levels in (4, 6, 20, 40)},
        **{f"oracle, cosine {cosine}": _oracle(cosine) for cosine in (0.985, 0.98)},
    }
    frames, rows = [frame for recording in recordings for frame in recording], []
    for name, rule in rules.items():
        used = [frame for recording in recordings for frame in _stand_ins(recording, rule)]
        reused = np.mean([stand_in is not frame for stand_in, frame in zip(used, frames, strict=True)])
        cosines = cosines_of(np.stack([each.vector for each in used]), np.stack([each.vector for each in frames]))
        rows.append({"rule": name, "frames": len(frames), "reused_percent": 100 * float(reused), **verdict(cosines)})
    return rows


COMMANDS = (repeats,)
