"""The 16-frame clips that the networks take, from stored features or from pictures."""

import numpy as np
import torch
from torch import Tensor

from reelseek.core.arrays import Array
from reelseek.verify.encoded import SEGMENTS

CACHED_PICTURES = 4 * SEGMENTS
"""How many evenly spaced pictures of each video an end-to-end model draws its clips from."""

TEST_OFFSETS = (0.25, 0.5, 0.75)


def as_clip(rows: Array, device: torch.device) -> Tensor:
    """Features as float32, or uint8 pictures as ``(frames, 3, h, w)`` from 0 to 1."""
    clip = torch.from_numpy(np.array(rows)).to(device)
    return clip.permute(0, 3, 1, 2) / 255 if clip.dtype == torch.uint8 else clip.float()


def augment(clip: Tensor) -> Tensor:
    """Flip, crop and colour jitter, each half the time. One draw serves all frames, so a clip does not flicker."""
    from torchvision.transforms import v2

    height, width = clip.shape[-2:]
    # The crop's range of shapes is relative to the frame's own, or hardly any draw would fit 16:9.
    crop = v2.RandomResizedCrop((height, width), (0.7, 1), (3 / 4 * width / height, 4 / 3 * width / height))
    steps = [v2.RandomHorizontalFlip(), v2.RandomApply([crop]), v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.4, 0.5)])]
    return v2.Compose(steps)(clip)
