"""The one training loop: seeded, resumable, keeps the best validation checkpoint, and runs under torchrun."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn

from reelseek.core.errors import ReelseekError
from reelseek.core.files import atomic
from reelseek.core.hardware import Hardware, reuse_freed_memory
from reelseek.core.progress import task

CHECKPOINT_EVERY_SECONDS = 30.0


@dataclass(frozen=True)
class Epoch:
    """Epoch 0 is the start, before any step. ``seconds`` covers the pass over the data, not validation."""

    epoch: int
    loss: float | None
    validation: float
    seconds: float


class Objective(nn.Module):
    """What is trained and how. Calling it on one of its batches gives the loss."""

    optimizer: torch.optim.Optimizer
    clip_norm: float | None = None

    def batches(self, random: np.random.Generator) -> Sequence[Any]:
        raise NotImplementedError

    def validate(self, epoch: int) -> float:
        """Higher is better. It may set buffers, which are then kept with the checkpoint."""
        raise NotImplementedError

    def rate_factor(self, history: Sequence[Epoch], progress: float) -> float:
        """The learning rates' multiplier, with ``progress`` going from 0 to 1. The default is a cosine."""
        return 0.01 + 0.99 * (1 + float(np.cos(np.pi * progress))) / 2


def is_leader() -> bool:
    """Under torchrun, whether this is the process that writes results."""
    return int(os.environ.get("RANK", "0")) == 0


def training_device(hardware: Hardware) -> torch.device:
    devices = hardware.each_device()
    return torch.device(devices[int(os.environ.get("LOCAL_RANK", "0")) % len(devices)].device)


def mixed_precision(hardware: Hardware) -> AbstractContextManager[None]:
    """bf16 has float32's range, so no loss scaling is needed."""
    return torch.autocast(hardware.torch_device.type, torch.bfloat16, enabled=hardware.dtype != torch.float32)


@contextmanager
def _process_group(device: torch.device) -> Iterator[tuple[int, int]]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield 0, 1
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield distributed.get_rank(), distributed.get_world_size()
    finally:
        distributed.destroy_process_group()


def best_epoch(history: Sequence[Epoch]) -> Epoch:
    return max(history, key=lambda epoch: epoch.validation)


def fit(
    objective: Objective, hardware: Hardware, checkpoint: Path, *, epochs: int, patience: int, seed: int
) -> list[Epoch]:
    """Train, and leave ``objective`` at its best epoch, the start included.

    Args:
        checkpoint: Where a killed run resumes from. Its name must depend on the settings and the data.
        patience: Stop this many epochs after the best one.
    """
    device = training_device(hardware)
    reuse_freed_memory()
    for group in objective.optimizer.param_groups:
        group["base_lr"] = group["lr"]
    with _process_group(device) as (rank, world):
        history, best = _resume(objective, checkpoint)
        model: nn.Module = objective
        if world > 1:
            model = nn.parallel.DistributedDataParallel(objective, find_unused_parameters=True)
        saved = time.monotonic()
        with task("Training", epochs + 1 - len(history), "epochs") as advance:
            while not _is_finished(history, epochs, patience):
                number, loss, started = len(history), None, time.perf_counter()
                if number:
                    # Seeding each epoch afresh makes a resumed run equal an unbroken one.
                    torch.manual_seed(int(np.random.SeedSequence([seed, number, rank]).generate_state(1)[0]))
                    batches = objective.batches(np.random.default_rng([seed, number]))
                    loss = _pass(objective, model, _share_of(batches, rank, world), hardware, history, epochs)
                seconds = time.perf_counter() - started
                history.append(Epoch(number, loss, _validate(objective, number, device, world), seconds))
                if best_epoch(history).epoch == number:
                    best = {name: tensor.detach().clone() for name, tensor in objective.state_dict().items()}
                if rank == 0 and time.monotonic() - saved > CHECKPOINT_EVERY_SECONDS:
                    _save(objective, best, history, checkpoint)
                    saved = time.monotonic()
                advance(1, f"validation {history[-1].validation:.4g}, best {best_epoch(history).validation:.4g}")
    objective.load_state_dict(best)
    objective.eval()
    return history


def _is_finished(history: Sequence[Epoch], epochs: int, patience: int) -> bool:
    if not history:
        return False
    return history[-1].epoch >= epochs or history[-1].epoch - best_epoch(history).epoch >= patience


def _share_of(batches: Sequence[Any], rank: int, world: int) -> list[Any]:
    """Every process must take as many steps, so the last round is filled up with the first batches."""
    steps = math.ceil(len(batches) / world)
    return [batches[(step * world + rank) % len(batches)] for step in range(steps)]


def _pass(
    objective: Objective,
    model: nn.Module,
    batches: Sequence[Any],
    hardware: Hardware,
    history: list[Epoch],
    epochs: int,
) -> float:
    objective.train()
    optimizer, losses = objective.optimizer, []
    for step, batch in enumerate(batches):
        factor = objective.rate_factor(history, (len(history) - 1 + step / len(batches)) / epochs)
        for group in optimizer.param_groups:
            group["lr"] = group["base_lr"] * factor
        with mixed_precision(hardware):
            loss = model(batch)
        loss.backward()
        if objective.clip_norm:
            nn.utils.clip_grad_norm_(objective.parameters(), objective.clip_norm)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    mean = torch.stack(losses).float().mean().item()
    if not np.isfinite(mean):
        raise ReelseekError(f"Training diverged in epoch {len(history)}. Try a lower --learning-rate.")
    return mean


def _validate(objective: Objective, epoch: int, device: torch.device, world: int) -> float:
    objective.eval()
    with torch.no_grad():
        score = torch.tensor(objective.validate(epoch), dtype=torch.float64, device=device)
    if world > 1:
        distributed.broadcast(score, 0)  # All must agree on when to stop.
    return score.item()


def _save(objective: Objective, best: dict[str, Tensor], history: list[Epoch], path: Path) -> None:
    state = {"now": objective.state_dict(), "optimizer": objective.optimizer.state_dict(), "best": best}
    with atomic(path) as aside, aside.open("wb") as file:
        torch.save({**state, "history": [asdict(epoch) for epoch in history]}, file)


def _resume(objective: Objective, path: Path) -> tuple[list[Epoch], dict[str, Tensor]]:
    if not path.exists():
        return [], {}
    state = torch.load(path, "cpu", weights_only=True)
    objective.load_state_dict(state["now"])
    objective.optimizer.load_state_dict(state["optimizer"])
    return [Epoch(**epoch) for epoch in state["history"]], state["best"]
