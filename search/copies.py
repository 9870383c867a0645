"""Whether one video is a copy of part of another: the vectors say where to look, and the pixels decide."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reelseek.core.errors import ReelseekError
from reelseek.extract.media.footage import Footage
from reelseek.search.pixels import Comparison, Finding, compare, is_blank
from reelseek.search.placement import Placement, Run
from reelseek.search.small_frames import SmallFrames

_LONGEST_PROBE_SECONDS = 9.0
# Vectors place a run to within half a row, unless next to nothing happens in it.
_REACH_ROWS = 1.2
_WIDE_REACH_SECONDS = 12.0
_IN_STEP_SECONDS = 0.5
_LONGEST_MARGIN_SECONDS = 0.6
_END_SLACK_SECONDS = 0.15
_OTHER_LOOK_SLACK = 0.02


class Shared(NamedTuple):
    """What the longer video shows of the shorter.

    Attributes:
        overlap: The share of the shorter that it shows.
        shift_seconds: What to add to the shorter's times to get the longer's.
        is_certain: False if nothing happens in them, so that they may as well be two recordings of one view.
    """

    overlap: float
    shift_seconds: float
    is_certain: bool = True


def shared_by(
    placement: Placement, files: tuple[Footage, Footage] | None, frames: SmallFrames, least_overlap: float
) -> Shared:
    """``files`` are the shorter and the longer. An overlap that is below the least wanted is not worked out in full."""
    if files is not None:
        with suppress(ReelseekError):
            return _Pair(*files, placement, frames).shared(least_overlap)
    return _shared_in_vectors(placement)


def _shared_in_vectors(placement: Placement) -> Shared:
    """Without the pixels, only a copy that has hardly been altered can be told from another recording."""
    if not all(run.is_still for run in placement.runs):
        # A still stretch may be blank, so it counts only against.
        telling = [run.is_same for run in placement.runs if not (run.is_still and run.looks_same)]
        return Shared(float(np.mean(telling)), placement.shift_seconds)
    return Shared(float(placement.looks_same), placement.shift_seconds, is_certain=False)


@dataclass(frozen=True)
class _Pair:
    shorter: Footage
    longer: Footage
    placement: Placement
    frames: SmallFrames

    def shared(self, least_overlap: float) -> Shared:
        """The liveliest runs go first: one that is found the same fixes the time and layout for the rest."""
        runs = sorted(self.placement.runs, key=lambda run: -run.spread)
        count, missed, proof, stills = len(runs), 0.0, None, []
        for run in runs:
            if is_blank(self.frames.between(self.shorter, *_probed(run))):
                count -= 1
                continue
            found = self._found(run, proof)
            if found is not None and found.finding == Finding.STILL and proof is None:
                stills.append(run)
                continue
            proof = proof or found
            missed += self._missed(run, found)
            if missed > (1 - least_overlap) * count + 1e-6:
                return Shared(0.0, self.placement.shift_seconds)
        if proof is None:
            return Shared(len(stills) / max(count, 1), self.placement.shift_seconds, is_certain=False)
        missed += sum(self._missed(run, self._found(run, proof)) for run in stills)
        return Shared(1 - missed / count, proof.shift_seconds)

    def _found(self, run: Run, proof: Comparison | None) -> Comparison | None:
        """Where the run is in the longer video: in step with the rest, or else where its vectors put it."""
        if proof or self.placement.is_same_length:
            in_step = proof.shift_seconds if proof else 0.0
            found = self._compared(run, in_step, _IN_STEP_SECONDS, proof)
            if found is not None or abs(run.shift_seconds - in_step) < _IN_STEP_SECONDS:
                return found
        reach = _WIDE_REACH_SECONDS if self.placement.is_vague else _REACH_ROWS * self.placement.step_seconds
        return self._compared(run, run.shift_seconds, min(reach, _WIDE_REACH_SECONDS), proof)

    def _compared(self, run: Run, shift: float, reach: float, proof: Comparison | None) -> Comparison | None:
        start, end = _probed(run)
        # What might hang over an end of the longer video is left out.
        margin = 0.0 if reach <= _IN_STEP_SECONDS else min(reach / 2, _LONGEST_MARGIN_SECONDS, (end - start) / 6)
        inside = max(start, margin - shift), min(end, self.longer.duration_seconds - margin - shift)
        if inside[1] - inside[0] < (end - start) / 4:
            return None
        found = compare(
            self.frames.between(self.shorter, *inside),
            self.frames.between(self.longer, inside[0] + shift - reach, inside[1] + shift + reach),
            proof.layout if proof else None,
        )
        if found.finding == Finding.STILL:
            looks_same = proof is None or found.other_look <= proof.other_look + _OTHER_LOOK_SLACK
            return found._replace(shift_seconds=shift) if looks_same else None
        return found if found.finding == Finding.SAME else None

    def _missed(self, run: Run, found: Comparison | None) -> float:
        """The share of a run that the longer video lacks."""
        if found is None:
            return 1.0
        start, end = (seconds + found.shift_seconds for seconds in _probed(run))
        overhang = max(-start, end - self.longer.duration_seconds)
        return overhang / (end - start) if overhang > _END_SLACK_SECONDS else 0.0


def _probed(run: Run) -> tuple[float, float]:
    spare = max(run.end_seconds - run.start_seconds - _LONGEST_PROBE_SECONDS, 0) / 2
    return run.start_seconds + spare, run.end_seconds - spare
