"""How importing, indexing, searching and adding grow with a store."""

import json
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from reelseek import Collection, SearchOptions
from reelseek.benchmarks.processes import REELSEEK, reelseek, scratch_folder, seconds_of, serving
from reelseek.benchmarks.speed.collections import write_blends
from reelseek.benchmarks.speed.search import caption_queries, first_answers, plain_search_ms, private_mb
from reelseek.core.arrays import slices, unit
from reelseek.core.errors import ReelseekError
from reelseek.index.corpus import with_last_column
from reelseek.index.truth import Truth
from reelseek.search.text_pipeline import TextPipeline
from reelseek.store.store import Store

_MOST_FOR_BASELINE = 2_000_000
_ADDITIONS = 10


@contextmanager
def _memory_limited_to(gigabytes: float) -> Iterator[None]:
    """Takes up the rest of the machine's memory, so that the files' cache counts against the limit too."""
    facts = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
    available = 1024 * int(facts["MemAvailable"].split()[0])
    ballast = np.ones(max(available - int(gigabytes * 1e9), 0) if gigabytes else 0, np.uint8)
    yield
    del ballast


def _watched(*arguments: object) -> tuple[dict[str, Any], float, float]:
    """A command's JSON, its seconds, and the peak of its own memory in MB."""
    started, peak = time.perf_counter(), 0.0
    with subprocess.Popen([*REELSEEK, *map(str, arguments), "--json"], stdout=subprocess.PIPE) as command:
        while command.poll() is None:
            with suppress(StopIteration):  # It has just ended.
                peak = max(peak, private_mb(command.pid))
            time.sleep(0.1)
        output, _ = command.communicate()
    if command.returncode:
        raise ReelseekError(f"`reelseek {arguments[0]}` ended with status {command.returncode}.")
    return json.loads(output), time.perf_counter() - started, peak


def _exact_answers(pipeline: TextPipeline, texts: Sequence[str]) -> list[set[str]]:
    """The true ten best for each query, by scoring every stored vector. These stores have no frames to rescore."""
    scorer, feature = pipeline.corpus, pipeline.features["clip"]
    layers = [layer for partition in pipeline.index.partitions for layer in (partition.base, partition.recent) if layer]
    rows = np.concatenate([layer.rows for layer in layers])
    assert len(rows) == len(feature)
    truth = Truth.of(with_last_column(scorer.for_first_stage(scorer.encode(texts)), 1.0))
    for part in slices(len(rows), 8192):
        vectors = unit(feature.pooled(feature.find(rows["key"][part])))
        truth = truth.extended(with_last_column(vectors, -rows["bias"][part]), part.start)
    return [set(feature.ids(feature.find(rows["key"][best[:10]]))) for best in truth.rows]


def _served(root: Path, texts: list[str]) -> dict[str, Any]:
    with serving(root, "--device", "cpu") as (port, pid):
        answers, http_ms = first_answers(port, texts)
        server_mb = private_mb(pid)
    videos = Collection(root, device="cpu")
    truth, count = _exact_answers(videos.searcher.text_pipeline(SearchOptions()), texts), len(videos)
    found = [len(right.intersection(answer)) / 10 for answer, right in zip(answers, truth, strict=True)]
    return {
        "videos": count,
        "recall_at_10": float(np.mean(found)),
        "http_ms": http_ms,
        "server_private_mb": server_mb,
        "plain_ms": plain_search_ms(videos.store, texts[:30]) if count <= _MOST_FOR_BASELINE else None,
    }


def blended_stores(
    store: Path, stores: Path, videos: str = "100000,1000000,10000000", memory_gb: float = 0
) -> list[dict[str, Any]]:
    """For each number of VIDEOS, blend them from STORE's CLIP frames and time their `import` into STORES/NUMBER."""
    source, rows = Store(store), []
    with scratch_folder() as scratch, _memory_limited_to(memory_gb):
        for count in map(int, videos.split(",")):
            file, target = scratch / "blends.parquet", Store(stores / str(count), create=True)
            write_blends(file, source, "clip", count)
            target.define("clip", source.identity("clip"))
            _, seconds, peak = _watched("import", file, "--feature", "clip", "--store", target.root)
            rows.append({"videos": count, "import_seconds": seconds, "import_private_mb": peak})
    return rows


def _by_size(stores: Path) -> list[Path]:
    return sorted(stores.glob("[0-9]*"), key=lambda root: int(root.name))


def indexing(stores: Path, memory_gb: float = 0) -> list[dict[str, Any]]:
    """Time `index` on each of the blended STORES."""
    rows = []
    with _memory_limited_to(memory_gb):
        for root in _by_size(stores):
            built, seconds, peak = _watched("index", "--store", root, "--device", "cpu")
            rows.append(
                {
                    "videos": built["segments"],
                    "index": f"{built['partitions']} x {built['kind']}",
                    "index_mb": built["bytes"] / 1e6,
                    "build_seconds": seconds,
                    "build_private_mb": peak,
                    "recall_reported": built["recall"],
                    "faiss_ms_on_one_core": built["latency_ms"],
                }
            )
    return rows


def search(stores: Path, captions: Path, memory_gb: float = 0) -> list[dict[str, Any]]:
    """Query each of the blended STORES over HTTP. The plain baseline is open_clip with a flat FAISS index."""
    with _memory_limited_to(memory_gb):
        return [_served(root, caption_queries(captions)) for root in _by_size(stores)]


def additions(store: Path, stores: Path) -> list[dict[str, Any]]:
    """Add 1,000 blends of STORE to each of STORES, ten times: an `import`, then the update that a server makes."""
    source, rows = Store(store), []
    with scratch_folder() as scratch:
        for root in _by_size(stores):
            videos, file, imports, updates = Collection(root, device="cpu"), scratch / "blends.parquet", [], []
            update = partial(videos.searcher.text_pipeline, SearchOptions())
            before = len(update().features["clip"])
            for number in range(_ADDITIONS):
                write_blends(file, source, "clip", 1000, before + 1000 * number)
                imports.append(reelseek("import", file, "--feature", "clip", "--store", root).seconds)
                updates.append(seconds_of(update))
            assert sum(partition.size for partition in update().index.partitions) == before + 1000 * _ADDITIONS
            rows.append(
                {
                    "videos": before,
                    "mean_seconds": float(np.mean(imports) + np.mean(updates)),
                    "of_which_import": float(np.mean(imports)),
                    "median_update": float(np.median(updates)),
                    "slowest_update": max(updates),
                }
            )
    return rows


COMMANDS = (additions, blended_stores, indexing, search)
