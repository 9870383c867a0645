"""Scoring verification on labelled pairs."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reelseek.core import metrics
from reelseek.core.arrays import Array, unit
from reelseek.core.errors import ReelseekError
from reelseek.core.plots import figure_at
from reelseek.extract.on_demand import StoredId
from reelseek.verify.procedures import Pair, Procedures, stored_name, task_of
from reelseek.verify.verifier import Encoded, Verifier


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
        labels = {
            place: video.label
            for pair, two in zip(pairs, places, strict=True)
            for video, place in zip(pair, two, strict=True)
        }
        _plot(
            plots,
            distances,
            same,
            edit_distances(pairs, procedures.steps, 2),
            videos,
            [labels[n] for n in range(len(videos))],
        )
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


def _plot(folder: Path, distances: Array, same: Array, edits: Array, videos: list[Encoded], labels: list[str]) -> None:
    with figure_at(folder / "roc.png", 4.5, 4.5) as figure:
        _, false, true = metrics.roc_curve(distances, same)
        axes = figure.subplots()
        axes.plot(np.r_[0, false], np.r_[0, true])
        axes.plot([0, 1], [0, 1], ":", color="grey")
        axes.set(
            xlabel="differing pairs accepted",
            ylabel="matching pairs accepted",
            title=f"AUC {metrics.auc(distances, same):.1f}",
        )
    with figure_at(folder / "edit-distance.png", 6, 4) as figure:
        groups = {str(n): distances[(edits == n) & (same | (n > 0))] for n in np.unique(edits)}
        axes = figure.subplots()
        axes.boxplot(list(groups.values()), tick_labels=list(groups))
        axes.set(xlabel="edit distance between the step lists", ylabel="distance")
    with figure_at(folder / "pca.png", 6, 5) as figure:
        points = unit(
            np.array([video.embedding if video.embedding.size else video.sequence.outline() for video in videos])
        )
        left, scales, _ = np.linalg.svd(points - points.mean(0), full_matrices=False)
        axes, tasks = figure.subplots(), sorted(set(map(task_of, labels)))
        for label in sorted(set(labels)):
            siblings = sorted(other for other in set(labels) if task_of(other) == task_of(label))
            colour, shape = (
                (tasks.index(task_of(label)), siblings.index(label)) if len(tasks) > 1 else (siblings.index(label), 0)
            )
            x, y = (left[np.array(labels) == label, :2] * scales[:2]).T
            axes.scatter(x, y, color=f"C{colour % 10}", marker="os^vD*PX"[shape % 8], s=18)
        axes.set(
            title="Videos by PCA: "
            + (
                "a colour for each task, a shape for each procedure"
                if len(tasks) > 1
                else "a colour for each procedure"
            )
        )
