"""The same extractor on Ray: an actor for each GPU or CPU node, all committing to a shared folder."""

import contextlib
import os
import sys
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from reelseek.core.cluster import Connection, plain
from reelseek.core.errors import ReelseekError, first_line
from reelseek.core.hardware import Hardware
from reelseek.extract.encoders.trust import trust_encoder
from reelseek.extract.extractors import Extractors
from reelseek.extract.feature_settings import FeatureSettings
from reelseek.extract.outcome import Outcome
from reelseek.extract.pipeline import OnProgress
from reelseek.extract.planning import Work
from reelseek.store.store import Store

_MOST_VIDEOS_A_TASK = 256
_MOST_LOSSES_A_TASK = 3
_PATIENCE_SECONDS = 600


class _Actor:
    def __init__(self, setup: tuple[Path, Sequence[FeatureSettings], Hardware], cores: int) -> None:
        self._setup = setup
        os.environ["OMP_NUM_THREADS"] = str(cores)

    def load(self) -> None:
        root, features, hardware = self._setup
        if not root.exists():
            raise ReelseekError(f"A Ray node cannot see '{root}'. The store and videos must be on a shared disk.")
        for settings in features:
            trust_encoder(settings.spec)  # The driver has checked that its user named it.
        self._extractor = Extractors(Store(root), features, hardware)

    def run(self, work: Sequence[Work], revisions: dict[str, int] | None) -> Outcome:
        """``revisions`` marks a second attempt: videos committed since then are counted, not redone."""
        if revisions is None:
            return self._extractor.run(work)
        outcome, left = Outcome(), []
        features = {name: self._extractor.store.feature(name) for name in revisions}
        for item in work:
            entries = {name: features[name].get(item.video.id) for name in item.features}
            fresh = [entry for name, entry in entries.items() if entry and entry.revision > revisions[name]]
            if len(fresh) == len(item.features):
                outcome.count(fresh)
            else:
                left.append(item)
        outcome.absorb(self._extractor.run(left))
        return outcome


@dataclass(frozen=True)
class _Worker:
    """An actor with its cores and GPUs, and the task that it is on, if any."""

    actor: Any
    shape: tuple[int, int]
    task: int | None = None


class Cluster:
    """Connects to Ray at ``address``, or starts it here for ``local``, and waits for the first actor."""

    def __init__(self, address: str, store: Store, features: Sequence[FeatureSettings], hardware: Hardware) -> None:
        if hardware.device == "mps":
            raise ReelseekError("--ray runs on CPUs and NVIDIA GPUs, not on --device mps.")
        for settings in features:
            settings.spec.located(store.root)  # Refuses what this user has not named, before any node loads it.
        self._connection = Connection(address)
        self._ray = self._connection.ray
        self._setup = (
            store.root,
            features,
            Hardware("cpu" if hardware.device == "cpu" else "auto", hardware.precision),
        )
        self._running: dict[Any, _Worker] = {}
        try:
            for shape in list(self._actor_shapes(hardware)):
                self._start_actor(shape)
            self._ray.get(self._ray.wait(list(self._running))[0])
        except BaseException as error:
            self._close()
            raise plain(error) from None
        self._revisions = {settings.name: store.feature(settings.name).last_revision for settings in features}

    def _actor_shapes(self, hardware: Hardware) -> Iterator[tuple[int, int]]:
        """The cores and GPUs of each actor."""
        nodes = self._connection.nodes()
        gpu_nodes = [node for node in nodes if node.gpus and hardware.device != "cpu"]
        if not nodes or (hardware.device.startswith("cuda") and not gpu_nodes):
            raise ReelseekError(f"The Ray cluster has no {'GPU' if nodes else 'CPU'} to run on.")
        for node in gpu_nodes or nodes:
            cores, gpus = node.cores, node.gpus if gpu_nodes else 0
            if gpus:
                yield from [(max(cores // gpus, 1), 1)] * gpus
            else:
                yield cores, 0

    def _start_actor(self, shape: tuple[int, int]) -> None:
        cores, gpus = shape
        actor = self._ray.remote(num_cpus=cores, num_gpus=gpus)(_Actor).remote(self._setup, cores)
        self._running[actor.load.remote()] = _Worker(actor, shape)

    def run(self, work: Sequence[Work], on_progress: OnProgress) -> Outcome:
        # Ray prints its news of lost nodes, and stdout is for results.
        with contextlib.redirect_stdout(sys.stderr):
            try:
                return self._run(list(_tasks(work, len(self._running))), on_progress)
            finally:
                self._close()

    def _run(self, tasks: list[Sequence[Work]], on_progress: OnProgress) -> Outcome:
        ray, outcome = self._ray, Outcome()
        waiting, losses, idle = deque(range(len(tasks))), Counter[int | None](), list[_Worker]()
        while waiting or self._is_busy():
            while idle and waiting:
                worker, number = idle.pop(), waiting.popleft()
                call = worker.actor.run.remote(tasks[number], self._revisions if losses[number] else None)
                self._running[call] = replace(worker, task=number)
            ready, _ = ray.wait(list(self._running), timeout=None if self._is_busy() else _PATIENCE_SECONDS)
            if not ready:
                raise ReelseekError("Every Ray worker was lost. What they committed is kept; run again to go on.")
            worker = self._running.pop(ready[0])
            try:
                result = ray.get(ready[0])
            except ray.exceptions.RayTaskError as error:
                raise plain(error) from error
            except ray.exceptions.RayError as error:
                # An actor that is only out of reach may live on, holding the cores that its successor needs.
                ray.kill(worker.actor)
                losses[worker.task] += 1
                if losses[worker.task] > _MOST_LOSSES_A_TASK:
                    raise ReelseekError(f"Ray workers keep dying: {first_line(error)}") from error
                if worker.task is not None:
                    waiting.appendleft(worker.task)
                self._start_actor(worker.shape)
                continue
            idle.append(worker)
            if worker.task is not None:
                outcome.absorb(result)
                on_progress(len(tasks[worker.task]), result.frames)
        return outcome

    def _is_busy(self) -> bool:
        return any(worker.task is not None for worker in self._running.values())

    def _close(self) -> None:
        self._running.clear()
        self._connection.close()


def _tasks(work: Sequence[Work], actors: int) -> Iterator[Sequence[Work]]:
    """Tasks shrink towards the end, so that all actors finish together."""
    start = 0
    while start < len(work):
        size = min(max((len(work) - start) // (2 * actors), min(8, len(work) // actors), 1), _MOST_VIDEOS_A_TASK)
        yield work[start : start + size]
        start += size
