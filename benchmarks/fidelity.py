"""How far the default precision moves retrieval, beside the library's float32 vectors of the same videos."""

from pathlib import Path
from typing import Any

import numpy as np

from reelseek import Collection, SearchOptions
from reelseek.benchmarks.processes import scratch_folder
from reelseek.benchmarks.speed.gate import cosines_of, verdict
from reelseek.core.arrays import Array
from reelseek.core.metrics import text_to_video_ranks
from reelseek.evaluate.retrieval import caption_scores
from reelseek.fusion.captions import CaptionSet, read_captions

_RESAMPLINGS = 2000


def _right_first(store: Path, captions: Path, videos: set[str], options: SearchOptions) -> Array:
    """For each video, the percentage of its captions that rank it first among these videos."""
    scorer = Collection(store, device="cpu").searcher.scorer(options)
    asked = CaptionSet.of([c for c in read_captions(captions) if c.video in videos], list(scorer.features.values()))
    firsts = text_to_video_ranks(caption_scores(scorer, asked.texts, asked.keys), asked.video_of) == 1
    return 100 * np.bincount(asked.video_of, firsts) / np.bincount(asked.video_of)


def fidelity(
    videos: Path, store: Path, captions: Path, feature: str = "clip", limit: int = 250, keep: Path | None = None
) -> list[dict[str, Any]]:
    """R@1 among the first LIMIT test videos of CAPTIONS, from STORE's vectors and from float32 ones.

    STORE is VIDEOS extracted. Both use the default text tower. With --keep, the float32 vectors stay in that store.
    """
    names = list(dict.fromkeys(each.video for each in read_captions(captions) if each.split == "test"))[:limit]
    files, rows = [videos / f"{name}.mp4" for name in names], []
    with scratch_folder() as scratch:
        tuned, exact = Collection(store), Collection(keep or scratch, device="cpu", precision="float32")
        exact.extract(files, features=feature)
        frames = [np.concatenate([each.frames(name, feature=feature)[0] for name in names]) for each in (tuned, exact)]
        for scorer in ("plain", "default"):
            options = SearchOptions(features=feature, plain=scorer == "plain")
            ours, theirs = (_right_first(each.path, captions, set(names), options) for each in (tuned, exact))
            shifts = np.random.default_rng(0).choice(ours - theirs, (_RESAMPLINGS, len(names))).mean(1)
            row = {"scorer": scorer, "videos": len(names), "r1": ours.mean(), "float32_r1": theirs.mean()}
            row |= {"shift": (ours - theirs).mean(), "shift_interval": np.percentile(shifts, [2.5, 97.5]).tolist()}
            rows.append(row | {"frames": len(frames[0]), **verdict(cosines_of(*frames))})
    return rows


COMMANDS = (fidelity,)
