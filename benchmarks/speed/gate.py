"""The fidelity gate, on a sample of real frames and on the blankest of them, where rounding does most harm."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from reelseek.core.arrays import Array, slices, unit
from reelseek.core.hardware import Hardware, Precision
from reelseek.extract.encoders.loading import load_encoder
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.media.reading import Request, open_source, read_rows
from reelseek.extract.sampling import Framing, Sampling
from reelseek.extract.sources import find_videos

GATE_MEAN, GATE_WORST = 0.995, 0.98


def cosines_of(vectors: Array, reference: Array) -> Array:
    return np.sum(unit(vectors) * unit(reference), 1)


def verdict(cosines: Array) -> dict[str, Any]:
    mean, worst = float(cosines.mean()), float(cosines.min())
    return {"mean_cosine": mean, "worst_cosine": worst, "passes_gate": mean >= GATE_MEAN and worst >= GATE_WORST}


def in_batches(encode: Callable[[Array], Array], pixels: Array, batch_size: int) -> Array:
    return np.concatenate([encode(pixels[part]) for part in slices(len(pixels), batch_size)])


def _blank_share(pixels: Array) -> float:
    """How much of a picture is within a few levels of its median colour."""
    sample = pixels[::4, ::4].reshape(-1, 3)
    return float(np.mean(np.abs(sample - np.median(sample, 0)).max(1) < 8))


def usual_and_blank_frames(videos: Path, framing: Framing, count: int) -> tuple[Array, Array]:
    """One frame each from ``count`` videos, and the blankest frame of each of the ``count`` blankest videos."""
    request = {"": Request(framing, Sampling(frames=4))}
    usual, blankest = [], []
    for video in find_videos([videos]):
        frames = [pixels for _, _, pixels in read_rows(open_source(Path(video.path)), request)]
        usual.append(frames[1])
        blankest.append(max(frames, key=_blank_share))
    blankest.sort(key=_blank_share, reverse=True)
    return np.stack(usual[:: max(len(usual) // count, 1)][:count]), np.stack(blankest[:count])


def gate(videos: Path, feature: str = "clip", count: int = 125, precision: Precision = "auto") -> list[dict[str, Any]]:
    """Compare an encoder of single frames with its library's float32 model, on COUNT frames of each kind."""
    tuned, library = (load_encoder(Spec.parse(feature), Hardware("cpu", each)) for each in (precision, "float32"))
    usual, blank = usual_and_blank_frames(videos, tuned.encoder.framing, count)
    rows = []
    for kind, pixels in {"usual": usual, "mostly blank": blank}.items():
        ours, theirs = (in_batches(each.encoder.encode, pixels, each.batch_size) for each in (tuned, library))
        rows.append({"frames": kind, "count": len(pixels), **verdict(cosines_of(ours, theirs))})
    return rows


COMMANDS = (gate,)
