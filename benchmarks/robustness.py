"""That kills, lost nodes, long videos and large folders cost what they should, and no more."""

import contextlib
import os
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from reelseek.benchmarks.processes import free_port, reelseek, run, scratch_folder
from reelseek.core.errors import ReelseekError
from reelseek.core.hardware import core_count
from reelseek.extract.ray_environment import PRIVATE_RAY
from reelseek.extract.sources import find_videos
from reelseek.store.shard import Entry, Video
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter

QUICK_COMMITS = (
    "from reelseek.extract import extractor; extractor.COMMIT_EVERY_SECONDS = 0.2\n"
    "from reelseek.cli import main; main()"
)
"""The command line, committing so often that kills land in commits too."""


def largest_difference(first: Store, second: Store) -> float:
    """The largest difference between two stores' vectors, or infinity if anything else about them differs."""
    largest = 0.0 if first.feature_names() == second.feature_names() else np.inf
    for ours, theirs in zip(first.features(), second.features(), strict=False):
        if ours.ids() != theirs.ids():
            return np.inf
        for a, b in ((ours.entry(position), theirs.entry(position)) for position in range(len(ours))):
            if (a.video, a.status, a.seconds.tolist()) != (b.video, b.status, b.seconds.tolist()):
                return np.inf
            largest = max(largest, float(np.abs(a.frames.astype(float) - b.frames).max(initial=0)))
    return largest


def _stored(store: Path) -> int:
    return sum(len(feature) for feature in Store(store).features()) if (store / "features").exists() else 0


def kills(videos: Path, count: int = 50, feature: str = "clip") -> dict[str, Any]:
    """Kill extraction at random moments, finish it, and compare the store with an unbroken run's."""
    random, landed, lost = np.random.default_rng(0), 0, 0
    with scratch_folder() as scratch:
        unbroken = reelseek("extract", videos, "--features", feature, "--store", scratch / "unbroken")
        start_up, working = unbroken.seconds - unbroken.json["seconds"], unbroken.json["seconds"]
        command = [
            sys.executable,
            "-c",
            QUICK_COMMITS,
            "extract",
            videos,
            "--features",
            feature,
            "--store",
            scratch / "broken",
        ]
        for _ in range(count):
            before = _stored(scratch / "broken")
            with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
                time.sleep(start_up + random.uniform(-0.5, 1 + 1.5 * working / count))
                landed += process.poll() is None
                process.kill()
            lost += max(before - _stored(scratch / "broken"), 0)
        last = run([*command, "--json"]).json
        difference = largest_difference(Store(scratch / "broken"), Store(scratch / "unbroken"))
    return {
        "kills": landed,
        "committed_videos_lost": lost,
        "videos": unbroken.json["done"],
        "left_for_last_run": last["done"],
        "largest_difference": difference,
    }


@contextlib.contextmanager
def _two_nodes(settings: dict[str, str]) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """A head and a second node on loopback, sharing this machine's cores."""
    port, nodes = free_port(), list[subprocess.Popen[bytes]]()
    address, environment = f"127.0.0.2:{port}", {**os.environ, **settings}
    ray = [sys.executable, "-m", "ray.scripts.scripts"]
    shared = [
        "start",
        "--block",
        "--node-ip-address=127.0.0.2",
        f"--num-cpus={max(core_count() // 2, 1)}",
        "--num-gpus=0",
        f"--object-store-memory={100 << 20}",
    ]
    with scratch_folder() as scratch:
        try:
            for own in (
                ["--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={scratch}"],
                [f"--address={address}"],
            ):
                log = scratch / f"node{len(nodes)}.log"
                with log.open("wb") as file:
                    nodes.append(
                        subprocess.Popen(
                            [*ray, *shared, *own],
                            env=environment | {"PYTHONUNBUFFERED": "1"},
                            stdout=file,
                            stderr=file,
                            start_new_session=True,
                        )
                    )
                while b"Ray runtime started" not in log.read_bytes():
                    if nodes[-1].poll() is not None:
                        raise ReelseekError(f"Ray did not start: {log.read_text()[-500:]}")
                    time.sleep(0.2)
            yield address, nodes[1]
        finally:
            for node in reversed(nodes):
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(node.pid, signal.SIGKILL)
                node.wait()


def extract_on_two_nodes(store: Path, videos: Path, feature: str, *, kill: bool) -> tuple[dict[str, Any], int]:
    """The outcome, and how many videos had been committed when the second node was killed."""
    settings = PRIVATE_RAY | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    # Ray's loopback mode refuses a second node. Out of that mode it swaps 127.0.0.1 for a public address, but not .2.
    del settings["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
    with _two_nodes(settings) as (address, second), ThreadPoolExecutor(1) as pool:
        arguments = ("extract", videos, "--features", feature, "--store", store, "--ray", address, "--device", "cpu")
        driver, killed_at = pool.submit(reelseek, *arguments, environment=settings), 0
        while kill and not driver.done() and not (killed_at := _stored(store)):
            time.sleep(0.05)
        if kill:
            os.killpg(second.pid, signal.SIGKILL)
        return driver.result().json, killed_at


def ray(videos: Path, feature: str = "clip") -> dict[str, Any]:
    """Two Ray nodes against a local run on the same cores, then again with a node killed midway."""
    with scratch_folder() as scratch:
        local = reelseek("extract", videos, "--features", feature, "--store", scratch / "local", "--device", "cpu").json
        whole, _ = extract_on_two_nodes(scratch / "ray", videos, feature, kill=False)
        _, killed_at = extract_on_two_nodes(scratch / "killed", videos, feature, kill=True)
        return {
            "videos": local["done"],
            "local_rows_per_second": local["frames"] / local["seconds"],
            "ray_rows_per_second": whole["frames"] / whole["seconds"],
            "throughput_cost_percent": 100 * (1 - local["seconds"] / whole["seconds"]),
            "largest_difference": largest_difference(Store(scratch / "ray"), Store(scratch / "local")),
            "node_killed_after_videos": killed_at,
            "largest_difference_after_kill": largest_difference(Store(scratch / "killed"), Store(scratch / "local")),
        }


def scale(video: Path, files: int = 100_000, hours: float = 2) -> dict[str, Any]:
    """Peak memory on a short and a long loop of VIDEO, and a rerun over many unchanged files.

    The many files are empty, and their entries are written directly: a rerun reads only their stamps.
    """
    from reelseek.benchmarks.speed.footage import loop_video

    result: dict[str, Any] = {}
    with scratch_folder() as scratch:
        for label, seconds in (("ten_minutes", 600), (f"{hours:g}_hours", 3600 * hours)):
            loop_video(video, scratch / f"{label}.mp4", seconds)
            done = reelseek("extract", scratch / f"{label}.mp4", "--store", scratch / "long")
            result |= {f"{label}_rows": done.json["frames"], f"{label}_peak_mb": done.peak_mb}
        for number in range(files):
            (path := scratch / "many" / f"{number // 1000}" / f"{number}.mp4").parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        with ShardWriter(Store(scratch / "long").feature("clip")) as writer:
            for found in find_videos([scratch / "many"]):
                writer.add(Entry(Video(found.name, found.path, found.size, found.mtime_ns), pooled=np.ones(512)))
        rerun = reelseek("extract", scratch / "many", "--store", scratch / "long")
    return result | {"rerun_skipped": rerun.json["skipped"], "rerun_seconds": rerun.seconds}
