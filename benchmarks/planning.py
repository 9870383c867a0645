"""What it costs to find out what to extract, as a library grows. The files are empty: planning reads only stamps."""

import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from reelseek.benchmarks.processes import scratch_folder
from reelseek.extract.found import EVERYTHING, Share
from reelseek.extract.planning import plan, release_claims, unseen_videos
from reelseek.extract.sources import survey
from reelseek.store.feature import Identity
from reelseek.store.shard import Entry, Video
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter

_IDENTITY = Identity(1)
_JOBS = 16


def _own_mb() -> float:
    """Without the pages of mapped shards, which the system takes back when it needs them."""
    return int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0]) / 1024


def _measured(root: Path, folder: Path, share: Share) -> tuple[float, float]:
    """The seconds, and the most memory added, to scan, plan and look for missing videos."""
    sizes, done = [_own_mb()], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            sizes.append(_own_mb())

    threading.Thread(target=watch).start()
    started, store = time.perf_counter(), Store(root)
    scan = survey([folder], share=share)
    plan(store, scan, ["f"])
    list(unseen_videos(store, scan, [str(folder)]))
    done.set()
    return time.perf_counter() - started, max(sizes) - sizes[0]


def _fill(store: Store, folder: Path) -> None:
    """Entries as an extraction would leave them."""
    planned = plan(store, survey([folder]), ["f"])
    with ShardWriter(store.feature("f")) as writer:
        for number, item in enumerate(planned.work, 1):
            video = Video(item.video.id, item.video.path, 0, item.video.mtime_ns, fingerprint=number, checksum=number)
            writer.add(Entry(video, pooled=np.ones(1)))
    release_claims(store, planned)


def _write_one(root: Path) -> float:
    """As a Ray task does, on a node that has not seen the newest shards."""
    started = time.perf_counter()
    with ShardWriter.unopened(Store(root), "f", _IDENTITY, time.time_ns()) as writer:
        writer.add(Entry(Video("one more"), pooled=np.ones(1)))
    return 1000 * (time.perf_counter() - started)


def planning(sizes: str = "100000,1000000") -> list[dict[str, Any]]:
    """For each of SIZES files: all of them new, all unchanged, and one job of an array of 16. Needs Linux."""
    rows = []
    for files in map(int, sizes.split(",")):
        with scratch_folder() as scratch:
            folder, store = scratch / "videos", Store(scratch / "store", create=True)
            store.define("f", _IDENTITY)
            for number in range(files):
                if number % 1000 == 0:
                    (parent := folder / str(number // 1000)).mkdir(parents=True)
                    (first := parent / f"{number}.mp4").touch()
                else:
                    (parent / f"{number}.mp4").hardlink_to(first)
            row: dict[str, Any] = {"files": files}
            for case, share in (("new", EVERYTHING), ("unchanged", EVERYTHING), ("one_job", Share(0, _JOBS))):
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                    seconds, added_mb = fresh.submit(_measured, store.root, folder, share).result()
                row |= {f"{case}_seconds": seconds, f"{case}_mb": added_mb}
                if case == "new":
                    _fill(store, folder)
            rows.append(row | {"task_write_ms": _write_one(store.root)})
    return rows


COMMANDS = (planning,)
