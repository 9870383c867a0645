"""Running reelseek as users do, in processes of its own, and timing things."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from reelseek.core.errors import ReelseekError

REELSEEK = (sys.executable, "-m", "reelseek")


@dataclass(frozen=True)
class Finished:
    """``peak_mb`` is the largest resident size of any one process."""

    seconds: float
    peak_mb: float
    output: str

    @property
    def json(self) -> Any:
        return json.loads(self.output.splitlines()[0])


def run(command: Sequence[object], environment: Mapping[str, str] | None = None) -> Finished:
    # A child's peak starts from its parent's size, so a small process stands between.
    measuring = (
        "import resource, subprocess, sys; status = subprocess.call(sys.argv[1:])\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(status)"
    )
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-S", "-c", measuring, *map(str, command)],
        capture_output=True,
        text=True,
        env={**os.environ, **(environment or {})},
        check=False,
    )
    if done.returncode:
        raise ReelseekError(f"'{' '.join(map(str, command))[:200]}' failed: {done.stderr.strip()[-500:]}")
    output, _, peak = done.stdout.rstrip().rpartition("\n")
    return Finished(time.perf_counter() - started, int(peak) / 1024, output)


def reelseek(*arguments: object, environment: Mapping[str, str] | None = None) -> Finished:
    return run([*REELSEEK, *arguments, "--json"], environment)


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_ms(work: Callable[[Any], object], items: Sequence[Any]) -> float:
    """The median time of ``work`` over the items, after one call to warm up."""
    work(items[0])
    return 1000 * float(np.median([seconds_of(lambda: work(item)) for item in items]))  # noqa: B023


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@contextmanager
def serving(store: Path, *options: str, environment: Mapping[str, str] | None = None) -> Iterator[tuple[int, int]]:
    """A server on loopback: its port and process id."""
    command = [*REELSEEK, "serve", "--store", str(store), "--port", "0", "--json", *options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env={**os.environ, **(environment or {})}
    ) as server:
        try:
            assert server.stdout is not None
            if not (line := server.stdout.readline()):
                raise ReelseekError("The server did not start.")
            yield int(json.loads(line)["url"].rpartition(":")[2]), server.pid
        finally:
            server.terminate()
