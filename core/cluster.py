"""Reaching a Ray cluster, or starting one here. Ray is an extra, and slow to import: it is imported on connecting."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelseek.core.errors import ReelseekError, first_line
from reelseek.core.hardware import core_count

_NO_PROXY_HOST = "http://"
PRIVATE_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this makes Ray bind to loopback on any system.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Even with reporting off, Ray asks cloud metadata services over plain HTTP which cloud it is in.
    # Under a proxy with no host, those requests fail before any connection. Weights come over HTTPS.
    "http_proxy": _NO_PROXY_HOST,
    "no_proxy": "localhost,127.0.0.1",
    "NO_PROXY": "localhost,127.0.0.1",
}


@dataclass(frozen=True)
class Node:
    """A live machine of a cluster."""

    id: str
    cores: int
    gpus: int


class Connection:
    """Ray at ``address``, or started on this machine for ``local``. A connection that the caller made is kept."""

    def __init__(self, address: str) -> None:
        try:
            with _environment(PRIVATE_RAY if address == "local" else {"RAY_USAGE_STATS_ENABLED": "0"}):
                import ray

                self.ray: Any = ray
                self._owned = not ray.is_initialized()
                if self._owned:
                    here = {"include_dashboard": False, "num_cpus": core_count(), "object_store_memory": 128 << 20}
                    options = here if address == "local" else {}
                    # Workers import first from the folder that Ray is reached in, even if this process does not.
                    is_imported_from = any(Path(entry).resolve() == Path.cwd() for entry in sys.path)
                    with contextlib.chdir(Path.cwd() if is_imported_from else sys.prefix):
                        ray.init(address, logging_level="ERROR", log_to_driver=False, **options)
        except ImportError as error:
            raise ReelseekError("--ray needs Ray. Install reelseek with its [ray] extra.") from error
        except (ConnectionError, ValueError) as error:
            raise ReelseekError(f"Cannot reach Ray at '{address}': {first_line(error)}") from error

    def nodes(self) -> list[Node]:
        """The nodes that are alive now and have cores to give."""
        return [
            Node(node["NodeID"], max(int(node["Resources"]["CPU"]), 1), int(node["Resources"].get("GPU", 0)))
            for node in self.ray.nodes()
            if node["Alive"] and node["Resources"].get("CPU")
        ]

    def on(self, node: Node) -> Any:
        """The ``scheduling_strategy`` that holds an actor to ``node``. The actor dies with it, or if it is gone."""
        return self.ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node.id, soft=False)

    def close(self) -> None:
        if self._owned:
            self.ray.shutdown()


def outside_ray(environment: Mapping[str, str]) -> dict[str, str]:
    """For a worker's child that runs no Ray code, and may need plain HTTP to reach a bucket."""
    return {name: value for name, value in environment.items() if (name, value) != ("http_proxy", _NO_PROXY_HOST)}


def plain(error: BaseException) -> BaseException:
    """A worker's own error, without Ray's wrapping."""
    cause = getattr(error, "cause", None)
    return cause if isinstance(cause, ReelseekError | OSError) else error


@contextlib.contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set some variables for the processes started meanwhile, and then put back what was there."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
