"""The plots of an evaluation."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reelseek.core.arrays import Array, unit
from reelseek.core.metrics import auc, roc_curve
from reelseek.core.plots import figure_at
from reelseek.verify.encoded import Encoded
from reelseek.verify.procedures import task_of

_MARKERS = "os^vD*PX"


def plot_roc(path: Path, distances: Array, same: Array) -> None:
    _, false, true = roc_curve(distances, same)
    with figure_at(path, 4.5, 4.5) as figure:
        axes = figure.subplots()
        axes.plot(np.r_[0, false], np.r_[0, true])
        axes.plot([0, 1], [0, 1], ":", color="grey")
        axes.set(xlabel="differing pairs accepted", ylabel="matching pairs accepted")
        axes.set_title(f"AUC {auc(distances, same):.1f}")


def plot_by_edits(path: Path, distances: Array, same: Array, edits: Array) -> None:
    groups = {str(count): distances[(edits == count) & (same | (count > 0))] for count in np.unique(edits)}
    with figure_at(path, 6, 4) as figure:
        axes = figure.subplots()
        axes.boxplot(list(groups.values()), tick_labels=list(groups))
        axes.set(xlabel="edit distance between the step lists", ylabel="distance")


def plot_videos(path: Path, videos: Sequence[Encoded], labels: Sequence[str]) -> None:
    points = unit(np.array([video.embedding if video.embedding.size else video.sequence.outline() for video in videos]))
    left, scales, _ = np.linalg.svd(points - points.mean(0), full_matrices=False)
    procedures, tasks = sorted(set(labels)), sorted(set(map(task_of, labels)))
    with figure_at(path, 6, 5) as figure:
        axes = figure.subplots()
        for label in procedures:
            sibling = [other for other in procedures if task_of(other) == task_of(label)].index(label)
            colour, shape = (tasks.index(task_of(label)), sibling) if len(tasks) > 1 else (sibling, 0)
            x, y = (left[np.array(labels) == label, :2] * scales[:2]).T
            axes.scatter(x, y, color=f"C{colour % 10}", marker=_MARKERS[shape % len(_MARKERS)], s=18)
        key = "a colour for each task, a shape for each procedure" if len(tasks) > 1 else "a colour for each procedure"
        axes.set_title(f"Videos by PCA: {key}")
