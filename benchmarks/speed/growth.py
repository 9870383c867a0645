"""How importing, indexing, searching and adding grow with a store."""

import json
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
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
    rows = np.concatenate([partition.base.rows for partition in pipeline.index.partitions])
    assert len(rows) == len(feature)
    truth = Truth.of(with_last_column(scorer.for_first_stage(scorer.encode(texts)), 1.0))
    for part in slices(len(rows), 8192):
        vectors = unit(feature.pooled(feature.find(rows["key"][part])))
        truth = truth.extended(with_last_column(vectors, -rows["bias"][part]), part.start)
    return [set(feature.ids(feature.find(rows["key"][best[:10]]))) for best in truth.rows]


def _additions(videos: Collection, source: Store, file: Path, first: int) -> dict[str, float]:
    """An addition is an `import` command, and then the update that a running server makes."""
    imports, updates = [], []
    for number in range(_ADDITIONS):
        write_blends(file, source, "clip", 1000, first + 1000 * number)
        imports.append(reelseek("import", file, "--feature", "clip", "--store", videos.path).seconds)
        updates.append(seconds_of(lambda: videos.searcher.text_pipeline(SearchOptions())))
    return {
        "add_1000_mean_seconds": float(np.mean(imports) + np.mean(updates)),
        "of_which_import": float(np.mean(imports)),
        "median_update": float(np.median(updates)),
        "slowest_update": max(updates),
    }


def _measured(source: Store, texts: list[str], count: int, root: Path, file: Path) -> dict[str, Any]:
    write_blends(file, source, "clip", count)
    Store(root, create=True).define("clip", source.identity("clip"))
    _, import_seconds, import_mb = _watched("import", file, "--feature", "clip", "--store", root)
    file.unlink()
    built, build_seconds, build_mb = _watched("index", "--store", root, "--device", "cpu")
    with serving(root, "--device", "cpu") as (port, pid):
        answers, http_ms = first_answers(port, texts)
        server_mb = private_mb(pid)
    videos = Collection(root, device="cpu")
    truth = _exact_answers(videos.searcher.text_pipeline(SearchOptions()), texts)
    found = [len(right.intersection(answer)) / 10 for answer, right in zip(answers, truth, strict=True)]
    return {
        "videos": count,
        "index": f"{built['partitions']} x {built['kind']}",
        "index_mb": built["bytes"] / 1e6,
        "import_seconds": import_seconds,
        "build_seconds": build_seconds,
        "recall_at_10": float(np.mean(found)),
        "recall_reported": built["recall"],
        "faiss_ms_on_one_core": built["latency_ms"],
        "http_ms": http_ms,
        "import_private_mb": import_mb,
        "build_private_mb": build_mb,
        "server_private_mb": server_mb,
        **_additions(videos, source, file, count),
        "plain_ms": plain_search_ms(videos.store, texts[:30]) if count <= _MOST_FOR_BASELINE else None,
    }


def search(
    store: Path, captions: Path, videos: str = "100000,1000000", memory_gb: float = 0, keep: Path | None = None
) -> list[dict[str, Any]]:
    """For each number of VIDEOS: blend them from STORE's CLIP frames, import, index, query over HTTP, and add more.

    The plain baseline is open_clip with a flat FAISS index. KEEP gets the stores, each named by its size.
    """
    source, texts, rows = Store(store), caption_queries(captions), []
    with scratch_folder() as scratch, _memory_limited_to(memory_gb):
        for count in map(int, videos.split(",")):
            root = (keep or scratch) / str(count)
            rows.append(_measured(source, texts, count, root, scratch / "blends.parquet"))
            if not keep:
                shutil.rmtree(root)
    return rows


COMMANDS = (search,)
