"""Scoring verification on labelled pairs."""

import itertools
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reelseek.core import metrics
from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError
from reelseek.evaluate.verification_plots import plot_by_edits, plot_roc, plot_videos
from reelseek.extract.on_demand import StoredId
from reelseek.verify.procedures import Pair, Procedures, stored_name
from reelseek.verify.verifier import Verifier


@dataclass(frozen=True)
class VerificationReport:
    """AUCs and accuracy are percentages. Figures that need the procedures' steps are ``None`` without them.

    Attributes:
        wdr: As behind the published figures: squared distances, and substitutions that cost 2.
        wdr_literal: As the paper words it: plain distances, and substitutions that cost 1.
        accuracy: At the verifier's threshold, which was fitted elsewhere.
    """

    pairs: int
    auc: float
    wdr: float | None
    wdr_literal: float | None
    auc_alter_number: float | None
    auc_alter_order: float | None
    accuracy: float | None
    seen_in_training: int


def edit_distances(pairs: list[Pair], steps: dict[str, list[str]], substitution: int) -> Array:
    """0 for a pair whose steps are not known."""
    lists = ((steps.get(pair.first.label), steps.get(pair.second.label)) for pair in pairs)
    return np.array([metrics.edit_distance(a, b, substitution=substitution) if a and b else 0 for a, b in lists])


def alterations(pairs: list[Pair], steps: dict[str, list[str]]) -> tuple[Array, Array]:
    """Which pairs differ in their number of steps, and which only in their order."""
    lists = [(steps.get(pair.first.label, []), steps.get(pair.second.label, [])) for pair in pairs]
    number = [bool(a and b) and len(a) != len(b) for a, b in lists]
    return np.array(number), np.array([a != b and Counter(a) == Counter(b) for a, b in lists])


def evaluate_pairs(verifier: Verifier, procedures: Procedures, split: str, plots: Path | None) -> VerificationReport:
    if verifier.feature is None:
        raise ReelseekError("The store has no features yet. Run `reelseek extract` or `reelseek import`.")
    pairs, names = procedures.pairs_in(split), verifier.feature.names
    named = {video: StoredId(stored_name(video, names)) for pair in pairs for video in pair}
    verifier.feature.locate(list(named.values()))  # So that an error names all that are missing.
    entries, places = verifier.gather([(named[pair.first], named[pair.second]) for pair in pairs])
    videos = verifier.encode(entries)
    distances, same = verifier.distances(videos, places), np.array([pair.same for pair in pairs])

    def wdr(values: Array, substitution: int) -> float | None:
        edits = edit_distances(pairs, procedures.steps, substitution)
        known = same | (edits > 0)
        return metrics.wdr(values[known], same[known], edits[known]) if (known & ~same).any() else None

    subsets = [
        metrics.auc(distances[same | each], same[same | each]) if each.any() else None
        for each in alterations(pairs, procedures.steps)
    ]
    if plots is not None:
        label_of = dict(zip(itertools.chain(*places), (video.label for video in itertools.chain(*pairs)), strict=True))
        plot_roc(plots / "roc.png", distances, same)
        plot_by_edits(plots / "edit-distance.png", distances, same, edit_distances(pairs, procedures.steps, 2))
        plot_videos(plots / "pca.png", videos, [label_of[place] for place in range(len(videos))])
    has_threshold = verifier.network is not None or not verifier.blend
    accuracy = float(100 * np.mean((distances <= verifier.threshold.value) == same)) if has_threshold else None
    seen = len(verifier.seen.intersection(entry.video.id for entry in entries))
    return VerificationReport(
        len(pairs),
        metrics.auc(distances, same),
        wdr(distances, 2),
        wdr(np.sqrt(distances), 1),
        subsets[0],
        subsets[1],
        accuracy,
        seen,
    )
