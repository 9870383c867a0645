"""Extraction on two Ray nodes on loopback, whole and with a node killed."""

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

from reelseek.benchmarks.processes import free_port, reelseek, scratch_folder
from reelseek.benchmarks.robustness import largest_difference, stored_count
from reelseek.core.cluster import PRIVATE_RAY
from reelseek.core.errors import ReelseekError
from reelseek.core.hardware import core_count
from reelseek.store.store import Store


class Nodes:
    """Ray nodes on loopback, each with half the cores. The first one started is the head.

    Attributes:
        settings: The environment that a driver needs.
    """

    def __init__(self, scratch: Path) -> None:
        self.settings = PRIVATE_RAY | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        # Ray's loopback mode refuses a second node. Out of it, Ray swaps 127.0.0.1 for a public address, but not .2.
        del self.settings["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
        self._scratch, self._port, self._started = scratch, free_port(), list[subprocess.Popen[bytes]]()
        self.address = f"127.0.0.2:{self._port}"

    def add(self, **environment: str) -> subprocess.Popen[bytes]:
        head = ["--head", f"--port={self._port}", "--include-dashboard=false", f"--temp-dir={self._scratch}"]
        command = [
            *(sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--node-ip-address=127.0.0.2"),
            *(f"--num-cpus={max(core_count() // 2, 1)}", "--num-gpus=0", f"--object-store-memory={100 << 20}"),
            *([f"--address={self.address}"] if self._started else head),
        ]
        log = self._scratch / f"node{len(self._started)}.log"
        environment = {**os.environ, **self.settings, **environment, "PYTHONUNBUFFERED": "1"}
        with log.open("wb") as file:
            node = subprocess.Popen(command, env=environment, stdout=file, stderr=file, start_new_session=True)
        self._started.append(node)
        while b"Ray runtime started" not in log.read_bytes():
            if node.poll() is not None:
                raise ReelseekError(f"Ray did not start: {log.read_text()[-500:]}")
            time.sleep(0.2)
        return node

    def close(self) -> None:
        for node in reversed(self._started):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(node.pid, signal.SIGKILL)
            node.wait()


@contextlib.contextmanager
def one_node() -> Iterator[Nodes]:
    with scratch_folder() as scratch, contextlib.closing(Nodes(scratch)) as nodes:
        nodes.add()
        yield nodes


@contextlib.contextmanager
def two_nodes() -> Iterator[tuple[str, subprocess.Popen[bytes], dict[str, str]]]:
    """The address, the second node, and a driver's settings."""
    with one_node() as nodes:
        yield nodes.address, nodes.add(), nodes.settings


def extract_on_two_nodes(store: Path, videos: Path, feature: str, *, kill: bool) -> tuple[dict[str, Any], int]:
    """The outcome, and how many videos had been committed when the second node was killed."""
    with two_nodes() as (address, second, settings), ThreadPoolExecutor(1) as pool:
        arguments = ("extract", videos, "--features", feature, "--store", store, "--ray", address, "--device", "cpu")
        driver, killed_at = pool.submit(reelseek, *arguments, environment=settings), 0
        while kill and not killed_at and not driver.done():
            time.sleep(0.05)
            killed_at = stored_count(store)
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


COMMANDS = (ray,)
