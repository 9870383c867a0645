"""The figures for `duplicates` and for excerpts, on the videos that `altered-copies` makes."""

import itertools
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from reelseek import Collection
from reelseek.benchmarks.altered_copies import STRETCH_SECONDS
from reelseek.benchmarks.processes import reelseek, scratch_folder
from reelseek.core.arrays import unit
from reelseek.core.files import hash64, read_json
from reelseek.store.store import Store

_MOST_RELEASED_HOURS = 2


def duplicates(videos: Path, store: Path) -> list[dict[str, Any]]:
    """How many copies of each kind `duplicates` pairs with their source, and how many false pairs it lists.

    STORE is VIDEOS extracted. A pair is false if its two videos come from originals that are not the same file.
    """
    truth = {video["id"]: video for video in read_json(videos / "truth.json")}
    origins = {name: hash64((videos / video.get("source", name)).read_bytes()) for name, video in truth.items()}
    listed = {frozenset((pair.first, pair.second)) for pair in Collection(store, device="cpu").duplicates()}
    false = sorted(sorted(pair) for pair in listed if len({origins[name] for name in pair}) > 1)
    found = defaultdict(list)
    for name, video in truth.items():
        if "source" in video:
            found[video["kind"], video["footage"]].append(frozenset((name, video["source"])) in listed)
    rows: list[dict[str, Any]] = []
    for kind in dict.fromkeys(kind for kind, _ in found):
        each = {footage: hits for (other, footage), hits in found.items() if other == kind}
        every = list(itertools.chain(*each.values()))
        counts = {footage: f"{sum(hits)}/{len(hits)}" for footage, hits in each.items()}
        rows.append({"kind": kind, **counts, "percent": 100 * float(np.mean(every))})
    return [*rows, {"kind": "false pairs", "count": len(false), "which": false or None}]


def excerpts(videos: Path, store: Path) -> list[dict[str, Any]]:
    """How often `search --like` on each excerpt gives its recording first, with both ends right to within a second.

    STORE holds the whole recordings that VIDEOS was made from.
    """
    collection, errors = Collection(store, device="cpu"), defaultdict(list)
    for video in read_json(videos / "truth.json"):
        if video["kind"] == "excerpt":
            recording, _, number = Path(video["source"]).stem.rpartition("-")
            right = int(number) * STRETCH_SECONDS + np.array([video["start_seconds"], video["end_seconds"]])
            [hit] = collection.search_like(videos / video["id"], k=1)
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
    store: Path, video: str, hours: str = "1,2,4", count: int = 10, released: Path | None = None
) -> list[dict[str, Any]]:
    """The time of a first `duplicates` on COUNT constructed recordings of one camera, and on a copy of the first.

    Each is random stretches of the stored VIDEO's rows, with noise. There are no files, so no pixels are read.
    RELEASED is a folder from which another version of reelseek imports, to time beside this one up to two hours.
    """
    feature, random, rows = Store(store).feature("clip"), np.random.default_rng(0), []
    seen = unit(feature.frames(feature.locate([video])[0])[0])
    for length in map(float, hours.split(",")):
        arrays = {}
        for number in range(count):
            chosen = random.integers(len(seen), size=int(length * 1800))[:, None] + np.arange(2)
            recording = seen.take(chosen.ravel(), 0, mode="wrap")
            arrays[f"day{number}"] = (recording + random.normal(0, 0.005, recording.shape)).astype(np.float16)
        row: dict[str, Any] = {"hours_each": length}
        versions: dict[str, dict[str, str]] = {"": {}}
        if released and length <= _MOST_RELEASED_HOURS:
            versions["released_"] = {"PYTHONPATH": str(released)}
        for name, environment in versions.items():
            with scratch_folder() as scratch:
                np.savez(scratch / "rows.npz", **arrays, copy=arrays["day0"])  # type: ignore[arg-type]
                chosen_store = "--store", scratch / "store"
                reelseek("import", scratch / "rows.npz", "--feature", "f", *chosen_store, environment=environment)
                done = reelseek("duplicates", *chosen_store, environment=environment)
            row |= {f"{name}seconds": done.seconds, f"{name}pairs": len(done.output.splitlines())}
        rows.append(row)
    return rows


COMMANDS = (duplicates, duplicates_cost, excerpts)
