"""How long steps and the pauses between them take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from reelseek.core.arrays import Array

# How far a short recording is put down to a quick worker. The rest counts as a sign that something was left out.
_PACE_SHARE = 0.4
_LEAST_SPREAD = 0.35


@dataclass(frozen=True)
class Timing:
    """Lengths are logs of numbers of rows.

    Attributes:
        whole: A recording's usual length.
        lengths: Each step's usual length.
        spread: The scale of a length's variation between takes.
        pause_chance: How often a step is followed by a stretch that belongs to none.
    """

    whole: float
    lengths: Array
    spread: float
    pause_length: float
    pause_chance: float

    def paced_for(self, rows: int) -> "Timing":
        pace = _PACE_SHARE * (np.log(rows) - self.whole)
        return replace(self, lengths=self.lengths + pace, pause_length=self.pause_length + pace)


def timing_of(runs: Sequence[Array], rows: Sequence[int], steps: int) -> Timing:
    """From each reference's runs and number of rows."""
    wholes, joined = np.log(rows), np.concatenate(runs)
    paces = np.repeat(_PACE_SHARE * (wholes - wholes.mean()), [len(each) for each in runs])
    lengths = np.log(joined["stop"] - joined["first"]) - paces
    counts = np.bincount(joined["step"], minlength=steps)
    usual = np.full(steps, lengths.mean())
    np.divide(np.bincount(joined["step"], lengths, steps), counts, out=usual, where=counts > 0)
    # A new take strays from the references' mean by their own variance, and by the error of that mean.
    variance = np.sum((lengths - usual[joined["step"]]) ** 2) / max(len(joined) - np.count_nonzero(counts), 1)
    spread = max(np.sqrt(variance * (1 + 1 / len(runs))), _LEAST_SPREAD * (2 if len(runs) == 1 else 1))
    gaps = np.concatenate([each["first"][1:] - each["stop"][:-1] for each in runs])
    pauses = gaps[gaps > 0]
    return Timing(
        whole=float(wholes.mean()),
        lengths=usual,
        spread=float(spread),
        pause_length=float(np.log(pauses).mean() if len(pauses) else lengths.mean()),
        pause_chance=float(np.clip(len(pauses) / max(len(gaps), 1), 0.05, 0.9)),
    )
