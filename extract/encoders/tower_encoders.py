"""The encoder that runs on a ``Tower``."""

import torch

from reelseek.core.arrays import Array
from reelseek.core.hardware import Hardware
from reelseek.extract.encoders.tower import Blueprint, Tower
from reelseek.extract.sampling import Framing

# On a CPU, batches are as large as stays in cache.
_TOKENS_A_BATCH = {"cpu": 600, "cuda": 25_600, "mps": 3200}


class TowerEncoder:
    def __init__(self, blueprint: Blueprint, framing: Framing, weights_checksum: str, hardware: Hardware) -> None:
        self.framing, self.weights = framing, weights_checksum
        self._tower = Tower(blueprint, hardware)
        self.batch_size = max(_TOKENS_A_BATCH[self._tower.device.type] // len(blueprint.tensors["position"]), 1)

    def encode(self, pixels: Array) -> Array:
        return self._tower(torch.from_numpy(pixels)).cpu().numpy()
