"""The same extractor on Ray: an actor for each GPU or CPU node, all committing to a shared folder."""

import contextlib
import logging
import os
import sys
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from reelseek.core.cluster import Connection, Node, plain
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
_MOST_LOSSES_A_NODE = 3
_LOOK_FOR_NODES_SECONDS = 1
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

    def run(self, work: Sequence[Work], is_repeat: bool) -> Outcome:
        """At a second attempt, videos committed since they were planned are counted, not redone."""
        if not is_repeat:
            return self._extractor.run(work)
        outcome, left = Outcome(), []
        features = {each.name: each for each in self._extractor.store.all_features()}
        for item in work:
            entries = [features[name].get(item.video.id) for name in item.features]
            fresh = [entry for entry in entries if entry and entry.revision > (item.planned_at or 0)]
            if len(fresh) == len(item.features):
                outcome.count(fresh)
            else:
                left.append(item)
        outcome.absorb(self._extractor.run(left))
        return outcome


@dataclass
class _Task:
    work: list[Work]
    losses: int = 0


@dataclass(eq=False)
class _Worker:
    """An actor, the call that it is on, if any, and that call's task unless it is still loading."""

    actor: Any
    node: Node
    call: Any
    task: _Task | None = None


class Cluster:
    """Connects to Ray at ``address``, or starts it here for ``local``, and waits for the first actor.

    Every node gets its actors, whenever it joins. If the cluster starts out with GPUs, only nodes that have one do.
    """

    def __init__(self, address: str, store: Store, features: Sequence[FeatureSettings], hardware: Hardware) -> None:
        if hardware.device == "mps":
            raise ReelseekError("--ray runs on CPUs and NVIDIA GPUs, not on --device mps.")
        for settings in features:
            settings.spec.located(store.root)  # Refuses what this user has not named, before any node loads it.
        self._connection = Connection(address)
        self._ray, self._may_use_gpus = self._connection.ray, hardware.device != "cpu"
        self._setup = store.root, features, Hardware("auto" if self._may_use_gpus else "cpu", hardware.precision)
        self._workers: list[_Worker] = []
        self._failed_starts, self._looked_at = Counter[str](), -float("inf")
        self._lost_tasks: deque[_Task] = deque()
        try:
            nodes = self._connection.nodes()
            self._needs_gpus = self._may_use_gpus and any(node.gpus for node in nodes)
            if not nodes or (hardware.device.startswith("cuda") and not self._needs_gpus):
                raise ReelseekError(f"The Ray cluster has no {'GPU' if nodes else 'CPU'} to run on.")
            self._staff_nodes()
            self._ray.get(self._ray.wait([worker.call for worker in self._workers])[0])
        except BaseException as error:
            self._close()
            raise plain(error) from None

    def _staff_nodes(self) -> None:
        """Start the actors that nodes lack: one for each GPU, or else one."""
        if time.monotonic() - self._looked_at < _LOOK_FOR_NODES_SECONDS:
            return
        self._looked_at, staff = time.monotonic(), Counter(worker.node.id for worker in self._workers)
        for node in self._connection.nodes():
            gpus = node.gpus if self._may_use_gpus else 0
            if self._failed_starts[node.id] >= _MOST_LOSSES_A_NODE or (self._needs_gpus and not gpus):
                continue
            actors = max(min(gpus, node.cores), 1)
            cores = node.cores // actors
            place = {"num_cpus": cores, "num_gpus": min(gpus, 1), "scheduling_strategy": self._connection.on(node)}
            for _ in range(actors - staff[node.id]):
                actor = self._ray.remote(**place)(_Actor).remote(self._setup, cores)
                self._workers.append(_Worker(actor, node, actor.load.remote()))

    def run_all(self, work: Iterator[Work], count: int, on_progress: OnProgress) -> Outcome:
        # Ray prints its news of lost nodes, and stdout is for results.
        with contextlib.redirect_stdout(sys.stderr):
            try:
                return self._run(work, count, on_progress)
            finally:
                self._close()

    def _run(self, work: Iterator[Work], count: int, on_progress: OnProgress) -> Outcome:
        outcome, left, last_worked = Outcome(), count, time.monotonic()
        while left or self._lost_tasks or self._is_busy():
            self._staff_nodes()
            for worker in self._workers:
                if worker.call is None and self._lost_tasks:
                    self._assign(worker, self._lost_tasks.popleft())
                elif worker.call is None and left:
                    size = _task_size(left, count, len(self._workers))
                    self._assign(worker, _Task(list(islice(work, size))))
                    left -= size
            if self._is_busy():
                last_worked = time.monotonic()
            elif time.monotonic() - last_worked > _PATIENCE_SECONDS:
                raise ReelseekError("Every Ray worker was lost. What they committed is kept; run again to go on.")
            if worker_done := self._next_done():
                self._collect(worker_done, outcome, on_progress)
        return outcome

    def _assign(self, worker: _Worker, task: _Task) -> None:
        worker.task, worker.call = task, worker.actor.run.remote(task.work, task.losses > 0)

    def _next_done(self) -> _Worker | None:
        by_call = {worker.call: worker for worker in self._workers if worker.call is not None}
        if not by_call:
            time.sleep(_LOOK_FOR_NODES_SECONDS)
            return None
        ready, _ = self._ray.wait(list(by_call), timeout=_LOOK_FOR_NODES_SECONDS)
        return by_call[ready[0]] if ready else None

    def _collect(self, worker: _Worker, outcome: Outcome, on_progress: OnProgress) -> None:
        call, task, worker.call, worker.task = worker.call, worker.task, None, None
        try:
            result = self._ray.get(call)
        except self._ray.exceptions.RayError as error:
            if task and isinstance(error, self._ray.exceptions.RayTaskError):
                raise plain(error) from error
            self._dismiss(worker, task, error)
            return
        if task:
            outcome.absorb(result)
            on_progress(len(task.work), result.frames)

    def _dismiss(self, worker: _Worker, task: _Task | None, error: Exception) -> None:
        # An actor that is only out of reach may live on, holding the cores that its successor needs.
        self._ray.kill(worker.actor)
        self._workers.remove(worker)
        if task:
            task.losses += 1
            if task.losses > _MOST_LOSSES_A_TASK:
                raise ReelseekError(f"Ray workers keep dying: {first_line(error)}") from error
            self._lost_tasks.appendleft(task)
            return
        self._failed_starts[worker.node.id] += 1
        if self._failed_starts[worker.node.id] == _MOST_LOSSES_A_NODE:
            cause = first_line(plain(error))
            logging.getLogger("reelseek").warning("A Ray node is left out, since its worker does not start: %s", cause)

    def _is_busy(self) -> bool:
        return any(worker.task for worker in self._workers)

    def _close(self) -> None:
        self._workers.clear()
        self._connection.close()


def _task_size(left: int, count: int, actors: int) -> int:
    """Tasks shrink towards the end, so that all actors finish together."""
    return min(max(left // (2 * actors), min(8, count // actors), 1), _MOST_VIDEOS_A_TASK, left)
