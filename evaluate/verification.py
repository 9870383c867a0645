"""Scoring verification on labelled pairs."""

import itertools
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reelseek.core import metrics
from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError
from reelseek.core.names import StoredId
from reelseek.evaluate.verification_plots import plot_by_edits, plot_roc, plot_videos
from reelseek.verify.procedures import Pair, Procedures, stored_name
from reelseek.verify.verifier import Verifier


@dataclass(frozen=True)
class Outcomes:
    """What the pairs of one kind are told, in percent. A wrong pair that passes has slipped.

    Attributes:
        kind: ``right``; or what the second video has wrong: ``missing``, ``extra``, ``out_of_order`` or ``other``.
            Without step lists, every fault is ``other``.
        length_passes: By the ratio of the two lengths alone, at the limit that passes as many right pairs.
    """

    kind: str
    pairs: int
    passes: float
    unsure: float
    different: float
    length_passes: float


@dataclass(frozen=True)
class VerificationReport:
    """AUCs and accuracy are percentages. Figures that need the procedures' steps are ``None`` without them.

    Attributes:
        wdr: As behind the published figures: squared distances, and substitutions that cost 2.
        wdr_literal: As the paper words it: plain distances, and substitutions that cost 1.
        accuracy: At the verifier's threshold, which was fitted elsewhere.
        length_auc: Of the ratio of the two lengths alone.
        outcomes: Empty for ``plain``, which has no threshold.
    """

    pairs: int
    auc: float
    wdr: float | None
    wdr_literal: float | None
    auc_alter_number: float | None
    auc_alter_order: float | None
    accuracy: float | None
    seen_in_training: int
    length_auc: float
    outcomes: list[Outcomes]

    def outcome_rows(self) -> list[dict[str, object]]:
        return [
            {
                "pairs that are": each.kind.replace("_", " "),
                "pairs": each.pairs,
                "pass %": each.passes,
                "unsure %": each.unsure,
                "different %": each.different,
                "pass % by length alone": each.length_passes,
            }
            for each in self.outcomes
        ]


def edit_distances(pairs: list[Pair], steps: dict[str, list[str]], substitution: int) -> Array:
    """0 for a pair whose steps are not known."""
    lists = ((steps.get(pair.first.label), steps.get(pair.second.label)) for pair in pairs)
    return np.array([metrics.edit_distance(a, b, substitution=substitution) if a and b else 0 for a, b in lists])


def alterations(pairs: list[Pair], steps: dict[str, list[str]]) -> tuple[Array, Array]:
    """Which pairs differ in their number of steps, and which only in their order."""
    lists = [(steps.get(pair.first.label, []), steps.get(pair.second.label, [])) for pair in pairs]
    number = [bool(a and b) and len(a) != len(b) for a, b in lists]
    return np.array(number), np.array([a != b and Counter(a) == Counter(b) for a, b in lists])


def kind_of(pair: Pair, steps: dict[str, list[str]]) -> str:
    if pair.same:
        return "right"
    first, second = steps.get(pair.first.label), steps.get(pair.second.label)
    if not (first and second) or first == second:
        return "other"
    if Counter(first) == Counter(second):
        return "out_of_order"
    if metrics.edit_distance(first, second) == abs(len(first) - len(second)):
        return "missing" if len(first) > len(second) else "extra"
    return "other"


def _outcomes(kinds: Array, answers: Array, length_gaps: Array) -> list[Outcomes]:
    """Where pairs tie in length, the baseline passes the share of them that it needs to."""
    right = kinds == "right"
    passing = int(np.count_nonzero(answers[right] == "same"))
    limit = np.sort(length_gaps[right])[max(passing - 1, 0)]
    tied_share = (passing - np.sum(length_gaps[right] < limit)) / np.sum(length_gaps[right] == limit)
    by_length = np.where(length_gaps == limit, tied_share, length_gaps < limit)

    def percent(hits: Array, kind: str) -> float:
        return 100 * float(np.mean(hits[kinds == kind]))

    return [
        Outcomes(
            kind=kind,
            pairs=int(np.sum(kinds == kind)),
            passes=percent(answers == "same", kind),
            unsure=percent(answers == "unsure", kind),
            different=percent(answers == "different", kind),
            length_passes=percent(by_length, kind),
        )
        for kind in ("right", "missing", "extra", "out_of_order", "other")
        if kind in kinds
    ]


def evaluate_pairs(verifier: Verifier, procedures: Procedures, split: str, plots: Path | None) -> VerificationReport:
    if verifier.feature is None:
        raise ReelseekError("The store has no features yet. Run `reelseek extract` or `reelseek import`.")
    pairs, names = procedures.pairs_in(split), verifier.feature.names
    named = {video: StoredId(stored_name(video, names)) for pair in pairs for video in pair}
    verifier.feature.locate(list(named.values()))  # So that an error names all that are missing.
    entries, places = verifier.gather([(named[pair.first], named[pair.second]) for pair in pairs])
    videos = verifier.encode(entries)
    verdicts, same = verifier.verdicts(entries, places, videos), np.array([pair.same for pair in pairs])
    distances, answers = np.array([each.distance for each in verdicts]), np.array([each.verdict for each in verdicts])
    lengths = np.log([max(entry.duration_seconds, 1e-3) for entry in entries])
    length_gaps = np.array([abs(lengths[a] - lengths[b]) for a, b in places]).round(9)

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
    kinds = np.array([kind_of(pair, procedures.steps) for pair in pairs])
    return VerificationReport(
        pairs=len(pairs),
        auc=metrics.auc(distances, same),
        wdr=wdr(distances, 2),
        wdr_literal=wdr(np.sqrt(distances), 1),
        auc_alter_number=subsets[0],
        auc_alter_order=subsets[1],
        accuracy=accuracy,
        seen_in_training=seen,
        length_auc=metrics.auc(length_gaps, same),
        outcomes=_outcomes(kinds, answers, length_gaps) if has_threshold else [],
    )
