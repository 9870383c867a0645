"""Whole-pipeline extraction beside its model alone and a plain float32 loop, and the fidelity of its vectors."""

import itertools
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from reelseek.benchmarks.processes import scratch_folder, seconds_of
from reelseek.benchmarks.speed.gate import cosines_of, verdict
from reelseek.benchmarks.speed.plain_loops import library_pipeline, plain_loop
from reelseek.core.arrays import Array, slices
from reelseek.core.hardware import Hardware, Precision
from reelseek.extract.extractor import Extractor
from reelseek.extract.feature_settings import settle_features
from reelseek.extract.found import Survey
from reelseek.extract.lanes import Lanes
from reelseek.extract.media.reading import open_source, read_rows
from reelseek.extract.planning import Work, plan
from reelseek.extract.sampling import choose
from reelseek.extract.sources import find_videos
from reelseek.store.shard import Entry
from reelseek.store.store import Store

_VIDEOS_A_ROUND = 125
_BATCHES_A_LANE = 12


class Trial:
    """An extraction that is loaded and planned. With no ``features``, it has a new store's."""

    def __init__(
        self, root: Path, videos: Path, features: Sequence[str], limit: int | None, hardware: Hardware
    ) -> None:
        self.store = Store(root, create=True)
        settled = settle_features(self.store, features, {})
        self.first = settled[0]
        self.extractor = Extractor(self.store, settled, hardware)
        self.work = list(plan(self.store, Survey(find_videos([videos])[:limit]), [each.name for each in settled]).work)

    def seconds(self, work: Sequence[Work]) -> float:
        return seconds_of(lambda: self.extractor.run(work))

    def frame_numbers(self, item: Work) -> Array:
        request = self.extractor.requests[self.first.name]
        return choose(open_source(Path(item.video.path)).timeline, request.sampling, request.framing)[0]

    def inputs(self, count: int) -> list[Array]:
        """The first feature's first rows, repeated if they are too few."""
        request = {"": self.extractor.requests[self.first.name]}
        rows = (pixels for item in self.work for _, _, pixels in read_rows(open_source(Path(item.video.path)), request))
        return list(itertools.islice(itertools.cycle(rows), count))

    def model_rate(self) -> float:
        """Rows a second from the first feature's encoder on every core, with the frames already in memory."""
        name = self.first.name
        with Lanes(self.extractor.encoders) as lanes:
            size = lanes.batch_sizes[name]
            inputs = self.inputs(size * lanes.count * _BATCHES_A_LANE)

            def encode(count: int) -> None:
                for future in [lanes.submit(name, inputs[part]) for part in slices(count, size)]:
                    future.result()

            encode(size * lanes.count)
            return len(inputs) / seconds_of(lambda: encode(len(inputs)))

    def stored(self, item: Work) -> Entry:
        entry = self.store.feature(self.first.name).get(item.video.id)
        assert entry is not None
        return entry


class PlainLoop:
    """The baseline on a trial's frames, at its best batch size. It keeps count of its time and rows."""

    def __init__(self, trial: Trial) -> None:
        self._trial, self._pipeline = trial, library_pipeline(trial.first.spec)
        self.batch_size = self._best_batch_size()
        self._seconds, self._rows = 0.0, 0

    def _best_batch_size(self) -> int:
        path, rows = Path(self._trial.work[0].video.path), self._trial.frame_numbers(self._trial.work[0])
        takes_clips = rows.shape[1] > 1
        plain_loop(self._pipeline, path, rows[:1], 1)
        rows = np.resize(rows[:4], (4 if takes_clips else 32, rows.shape[1]))
        sizes = (1, 4) if takes_clips else (2, 4, 32)
        return min(sizes, key=lambda size: seconds_of(lambda: plain_loop(self._pipeline, path, rows, size)))

    def vectors(self, item: Work) -> Array:
        rows, started = self._trial.frame_numbers(item), time.perf_counter()
        vectors = plain_loop(self._pipeline, Path(item.video.path), rows, self.batch_size)
        self._seconds += time.perf_counter() - started
        self._rows += len(rows)
        return vectors

    @property
    def rate(self) -> float:
        return self._rows / self._seconds


def extraction(
    videos: Path,
    feature: str = "clip",
    limit: int | None = None,
    plain_every: int = 1,
    device: str = "cpu",
    precision: Precision = "auto",
) -> dict[str, Any]:
    """Time extraction, start-up aside. All take turns, so that a drifting machine favours none.

    The plain loop reads one video in PLAIN_EVERY.
    """
    with scratch_folder() as scratch:
        trial = Trial(scratch, videos, [feature], limit, Hardware(device, precision))
        plain, seconds, model_rates, cosines = PlainLoop(trial), 0.0, [], []
        for part in slices(len(trial.work), _VIDEOS_A_ROUND):
            model_rates.append(trial.model_rate())
            seconds += trial.seconds(trial.work[part])
            model_rates.append(trial.model_rate())
            for item in trial.work[part][::plain_every]:
                cosines.append(cosines_of(trial.stored(item).frames, plain.vectors(item)))
        rows = sum(len(trial.stored(item).frames) for item in trial.work)
    rate, model_rate = rows / seconds, float(np.mean(model_rates))
    return {
        "videos": len(trial.work),
        "rows": rows,
        "rows_per_second": rate,
        "model_rows_per_second": model_rate,
        "percent_of_model": 100 * rate / model_rate,
        "plain_rows_per_second": plain.rate,
        "plain_batch_size": plain.batch_size,
        "ratio": rate / plain.rate,
        "rows_compared": sum(map(len, cosines)),
        **verdict(np.concatenate(cosines)),
    }


def default_features(videos: Path, limit: int = 60, plain_every: int = 6, rounds: int = 2) -> dict[str, Any]:
    """Time a new store's features beside `--features clip` and the plain CLIP loop, in turns."""
    with scratch_folder() as scratch:
        default = Trial(scratch / "default", videos, [], limit, Hardware("cpu"))
        clip = Trial(scratch / "clip", videos, ["clip"], limit, Hardware("cpu"))
        plain, default_seconds, clip_seconds = PlainLoop(clip), 0.0, 0.0
        for part in slices(len(clip.work), len(clip.work) // rounds):
            default_seconds += default.seconds(default.work[part])
            clip_seconds += clip.seconds(clip.work[part])
            for item in clip.work[part][::plain_every]:
                plain.vectors(item)
        rows = {
            name: sum(len(feature.frames(position)[0]) for position in range(len(feature)))
            for name, feature in zip(default.store.feature_names(), default.store.features(), strict=True)
        }
    return {
        "videos": len(clip.work),
        **{f"{name}_rows": count for name, count in rows.items()},
        "default_seconds": default_seconds,
        "clip_seconds": clip_seconds,
        "plain_clip_rows_per_second": plain.rate,
        "times_clip": default_seconds / clip_seconds,
        "share_of_plain_clip_loop": default_seconds * plain.rate / rows["clip"],
    }


COMMANDS = (extraction, default_features)
