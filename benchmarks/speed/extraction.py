"""Whole-pipeline extraction beside a plain float32 loop, and the fidelity of its vectors."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from reelseek.benchmarks.processes import seconds_of
from reelseek.benchmarks.speed.gate import GATE_MEAN, GATE_WORST
from reelseek.benchmarks.speed.plain_loops import Pipeline, library_pipeline, plain_loop
from reelseek.core.arrays import Array, slices, unit
from reelseek.core.hardware import Hardware, Precision
from reelseek.extract.extractor import Extractor
from reelseek.extract.feature_settings import settle_features
from reelseek.extract.media.reading import open_source
from reelseek.extract.planning import plan
from reelseek.extract.sampling import choose
from reelseek.extract.sources import find_videos
from reelseek.store.shard import Entry
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter

_VIDEOS_A_ROUND = 125


def extraction(
    videos: Path,
    feature: str = "clip",
    limit: int | None = None,
    frames: int | None = None,
    keep: Path | None = None,
    device: str = "cpu",
    precision: Precision = "auto",
) -> dict[str, Any]:
    """Time extraction, start-up aside. The two take turns, so that a drifting machine favours neither.

    With --keep, that store gets both sets of vectors, the plain loop's as FEATURE-float32.
    """
    with tempfile.TemporaryDirectory() as scratch:
        store = Store(keep or scratch, create=True)
        [settings] = settle_features(store, [feature], {"frames": frames} if frames else {})
        extractor = Extractor(store, [settings], Hardware(device, precision))
        work = plan(store, find_videos([videos])[:limit], [settings.name]).work
        pipeline, framing = library_pipeline(settings.spec), extractor.requests[settings.name].framing
        paths = [Path(item.video.path) for item in work]
        chosen = [choose(open_source(path).timeline, settings.sampling, framing)[0] for path in paths]
        batch_size = _best_batch_size(pipeline, paths[:4], chosen[:4])
        identity = store.define(f"{settings.name}-float32", store.identity(settings.name))
        ours = theirs = 0.0
        cosines = []
        for part in slices(len(work), _VIDEOS_A_ROUND):
            started = time.perf_counter()
            extractor.run(work[part])
            turned = time.perf_counter()
            plain = [plain_loop(pipeline, *each, batch_size) for each in zip(paths[part], chosen[part], strict=True)]
            ours, theirs = ours + turned - started, theirs + time.perf_counter() - turned
            stored = store.feature(settings.name)
            with ShardWriter(store.feature(f"{settings.name}-float32")) as writer:
                for item, vectors in zip(work[part], plain, strict=True):
                    entry = stored.get(item.video.id)
                    assert entry is not None
                    cosines.append(np.sum(unit(entry.frames) * unit(vectors), 1))
                    timing = entry.duration_seconds, vectors, entry.seconds, identity.pool(vectors)
                    writer.add(Entry(entry.video, entry.status, "", *timing))
    cosine = np.concatenate(cosines)
    return {
        "videos": len(work),
        "rows": len(cosine),
        "rows_per_second": len(cosine) / ours,
        "plain_rows_per_second": len(cosine) / theirs,
        "plain_batch_size": batch_size,
        "ratio": theirs / ours,
        "mean_cosine": float(cosine.mean()),
        "worst_cosine": float(cosine.min()),
        "passes_gate": bool(cosine.mean() >= GATE_MEAN and cosine.min() >= GATE_WORST),
    }


def _best_batch_size(pipeline: Pipeline, paths: list[Path], chosen: list[Array]) -> int:
    takes_clips = chosen[0].shape[1] > 1
    trial = [(path, rows[: 4 if takes_clips else 32]) for path, rows in zip(paths, chosen, strict=True)]
    trial = trial[: 1 if takes_clips or len(trial[0][1]) >= 20 else 3]

    def seconds(batch_size: int) -> float:
        return seconds_of(lambda: [plain_loop(pipeline, path, rows, batch_size) for path, rows in trial])

    plain_loop(pipeline, paths[0], chosen[0][:1], 1)
    return min((1, 4) if takes_clips else (2, 4, 32), key=seconds)


COMMANDS = (extraction,)
