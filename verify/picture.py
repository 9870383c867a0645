"""A picture of how two videos align, with their frames along its edges."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageOps

from reelseek.core.arrays import Array
from reelseek.core.plots import figure_at
from reelseek.store.shard import Entry
from reelseek.verify.stills import Stills
from reelseek.verify.verdict import Verdict
from reelseek.verify.verifier import Verifier

_THUMBNAILS = 10
_COLOURS = {"missing": "#d9453a", "extra": "#3478d6", "out_of_order": "#e39b13"}


def _filmstrip(stills: Stills) -> list[Array]:
    times = (np.arange(_THUMBNAILS) + 0.5) * stills.duration_seconds / _THUMBNAILS
    return [np.asarray(ImageOps.fit(picture, (120, 120))) for picture in map(stills.picture, times.tolist()) if picture]


def draw_alignment(path: Path, verifier: Verifier, a: Entry, b: Entry, verdict: Verdict) -> None:
    """Matching steps are bright blocks. In the same procedure they run down the diagonal."""
    first, second = (video.sequence for video in verifier.encode([a, b]))
    strips = [_filmstrip(Stills.of(entry, verifier.feature)) for entry in (a, b)]
    with figure_at(path, 9, 9.4) as figure:
        shares: dict[str, Any] = {"width_ratios": (1, _THUMBNAILS), "height_ratios": (1, _THUMBNAILS)}
        (corner, top), (left, grid) = figure.subplots(2, 2, sharex="col", sharey="row", **shares)
        across, down = (np.r_[video.starts, video.ends[-1]] for video in (second, first))
        grid.pcolormesh(across, down, first.frames @ second.frames.T, cmap="gray", rasterized=True)
        if strips[0]:
            left.imshow(np.vstack(strips[0]), extent=(0, 1, a.duration_seconds, 0), aspect="auto")
        if strips[1]:
            top.imshow(np.hstack(strips[1]), extent=(0, b.duration_seconds, 1, 0), aspect="auto")
        for each in verdict.differences:
            xs, ys = (each.b_start_seconds, each.b_end_seconds), (each.a_start_seconds, each.a_end_seconds)
            grid.plot(
                [xs[n] for n in (0, 1, 1, 0, 0)],
                [ys[n] for n in (0, 0, 1, 1, 0)],
                color=_COLOURS[each.kind],
                lw=5,
                clip_on=False,
            )
            label = {"ha": "center", "color": "white", "backgroundcolor": _COLOURS[each.kind]}
            grid.text(np.mean(xs), np.mean(ys), each.kind.replace("_", " "), **label)
        grid.set(
            xlim=(0, b.duration_seconds),
            ylim=(a.duration_seconds, 0),
            xlabel=f"attempt, {Path(verdict.b).name} (seconds)",
        )
        left.set(xticks=[], ylabel=f"reference, {Path(verdict.a).name} (seconds)")
        top.set(yticks=[], title=verdict.summary)
        corner.axis("off")
