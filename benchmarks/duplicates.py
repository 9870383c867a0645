"""The figures for `duplicates` and for excerpts, on the videos that `altered-copies` makes."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from reelseek import Collection
from reelseek.benchmarks.processes import reelseek, scratch_folder
from reelseek.benchmarks.sets.altered_copies import STRETCH_SECONDS
from reelseek.core.arrays import unit
from reelseek.core.files import hash64, read_json
from reelseek.store.store import Store


def _pairs_by_mean_frame(collection: Collection, origins: Mapping[str, int]) -> set[frozenset[str]]:
    """The baseline: pairs whose mean frames are more alike than any false pair's, a threshold that only truth gives."""
    ids, vectors = collection.ids(), unit(collection.vectors())
    cosines, origin = vectors @ vectors.T, np.array([origins[name] for name in ids], np.uint64)
    alike = np.argwhere(cosines > cosines[origin[:, None] != origin].max())
    return {frozenset((ids[first], ids[second])) for first, second in alike.tolist()}


def duplicates(copies: Path, store: Path) -> list[dict[str, Any]]:
    """How many copies of each kind `duplicates` pairs with their source, and how many false pairs it lists.

    STORE is COPIES/cut extracted. A pair is false if its videos come from originals that are not the same file.
    """
    truth = {video["id"]: video for video in read_json(copies / "truth.json")}
    origins = {name: hash64((copies / "cut" / video.get("source", name)).read_bytes()) for name, video in truth.items()}
    collection = Collection(store, device="cpu")
    listed = {frozenset((pair.first, pair.second)) for pair in collection.duplicates()}
    by_mean_frame = _pairs_by_mean_frame(collection, origins)
    false = sorted(sorted(pair) for pair in listed if len({origins[name] for name in pair}) > 1)
    found = defaultdict(list)
    for name, video in truth.items():
        if "source" in video:
            found[video["kind"], video["footage"]].append(frozenset((name, video["source"])))
    rows: list[dict[str, Any]] = []
    for kind in dict.fromkeys(kind for kind, _ in found):
        each = {footage: pairs for (other, footage), pairs in found.items() if other == kind}
        every = set(itertools.chain(*each.values()))
        row: dict[str, Any] = {"kind": kind}
        row |= {footage: f"{len(listed.intersection(pairs))}/{len(pairs)}" for footage, pairs in each.items()}
        row["percent"] = 100 * len(every & listed) / len(every)
        rows.append(row | {"mean_frame_percent": 100 * len(every & by_mean_frame) / len(every)})
    return [*rows, {"kind": "false pairs", "count": len(false), "which": false or None}]


def excerpts(copies: Path, store: Path) -> list[dict[str, Any]]:
    """How often `search --like` on each excerpt gives its recording first, with both ends right to within a second.

    STORE is COPIES/whole extracted.
    """
    collection, errors = Collection(store, device="cpu"), defaultdict(list)
    for video in read_json(copies / "truth.json"):
        if video["kind"] == "excerpt":
            recording, _, number = Path(video["source"]).stem.rpartition("-")
            right = int(number) * STRETCH_SECONDS + np.array([video["start_seconds"], video["end_seconds"]])
            [hit] = collection.search_like(copies / "cut" / video["id"], k=1)
            error = np.abs(right - (hit.start_seconds, hit.end_seconds)).max()
            errors[video["footage"]].append(error if Path(hit.video_id).stem == recording else np.inf)
    return [
        {
            "footage": footage,
            "excerpts": len(each),
            "source_first": int(np.isfinite(each).sum()),
            "within_a_second": int(np.sum(np.array(each) <= 1)),
            "median_error_seconds": float(np.median(each)),
        }
        for footage, each in errors.items()
    ]


def duplicates_cost(
    store: Path, video: str = "one-by-one-person-detection.mp4", hours: str = "1,4", count: int = 10
) -> list[dict[str, Any]]:
    """The time of a first `duplicates` on COUNT constructed recordings of one camera, and on a copy of the first.

    Each is random stretches of the stored VIDEO's rows, with noise. There are no files, so no pixels are read.
    """
    feature, random, rows = Store(store).feature("clip"), np.random.default_rng(0), []
    seen = unit(feature.frames(feature.locate([video])[0])[0])
    for length in map(float, hours.split(",")):
        arrays = {}
        for number in range(count):
            chosen = random.integers(len(seen), size=int(length * 1800))[:, None] + np.arange(2)
            recording = seen.take(chosen.ravel(), 0, mode="wrap")
            arrays[f"day{number}"] = (recording + random.normal(0, 0.005, recording.shape)).astype(np.float16)
        with scratch_folder() as scratch:
            Collection(scratch).import_vectors(arrays | {"copy": arrays["day0"]}, feature="rows")
            done = reelseek("duplicates", "--store", scratch)
        rows.append({"hours_each": length, "seconds": done.seconds, "pairs": len(done.output.splitlines())})
    return rows


COMMANDS = (duplicates, duplicates_cost, excerpts)
