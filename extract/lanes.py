"""Threads that run encoders on whole batches side by side.

On a CPU, one batch a core beats one batch across all cores: nothing waits at a barrier for a core that the
decoder has borrowed. On a GPU, each lane's copies overlap the others' kernels.
"""

import contextlib
import itertools
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

import numpy as np
import torch

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError
from reelseek.core.hardware import core_count, reuse_freed_memory
from reelseek.extract.encoders.loading import LoadedEncoder

_LANES_A_GPU = 3
_MOST_CPU_LANES = 32


def _is_cuda(device: str) -> bool:
    return device.startswith("cuda")


class Lanes:
    """``encoders`` maps each device to its own copy of every feature's encoder."""

    def __init__(self, encoders: Mapping[str, Mapping[str, LoadedEncoder]]) -> None:
        self._encoders = encoders
        reuse_freed_memory()
        self.cuda_numbers = [device.removeprefix("cuda:") for device in encoders if _is_cuda(device)]
        if "cpu" in encoders:
            self.count = min(core_count(), _MOST_CPU_LANES)
        else:
            self.count = _LANES_A_GPU * len(self.cuda_numbers) or 1  # Apple's GPU has one queue.
        self.batch_sizes = {name: loaded.batch_size for name, loaded in next(iter(encoders.values())).items()}
        self._devices, self._lane = itertools.cycle(encoders), threading.local()
        self._threads_before = torch.get_num_threads()
        self._pool = ThreadPoolExecutor(self.count, initializer=self._start_lane)

    def _start_lane(self) -> None:
        device = self._lane.device = next(self._devices)
        torch.get_num_threads()  # Triggers torch's per-thread set-up, which would otherwise undo the next line.
        torch.set_num_threads(max(core_count() // self.count, 1))
        self._lane.stream = (
            torch.cuda.stream(torch.cuda.Stream(device)) if _is_cuda(device) else contextlib.nullcontext()
        )

    def submit(self, feature: str, inputs: Sequence[Array]) -> Future[Array]:
        return self._pool.submit(self._encode, feature, inputs)

    def _encode(self, feature: str, inputs: Sequence[Array]) -> Array:
        device = self._lane.device
        staged = torch.empty((len(inputs), *inputs[0].shape), dtype=torch.uint8, pin_memory=_is_cuda(device)).numpy()
        with contextlib.suppress(torch.OutOfMemoryError), self._lane.stream:
            return np.asarray(self._encoders[device][feature].encoder.encode(np.stack(inputs, out=staged)))
        if len(inputs) == 1:
            raise ReelseekError(f"Device '{device}' has too little free memory for one input of '{feature}'.")
        half = len(inputs) // 2
        self.batch_sizes[feature] = min(self.batch_sizes[feature], half)
        return np.concatenate([self._encode(feature, inputs[:half]), self._encode(feature, inputs[half:])])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        torch.set_num_threads(self._threads_before)
