"""Losses on ``(captions, spaces, width)`` and ``(videos, spaces, width)`` vectors."""

import torch
from torch import Tensor
from torch.nn import functional

MARGIN = 0.2


def hardest_negative(texts: Tensor, videos: Tensor, owners: Tensor) -> Tensor:
    """LAFF's triplet loss, summed over spaces and captions. Row i of each side is a pair of the video ``owners[i]``.

    Unlike in the authors' code, another row of the same video is never taken as the negative.
    """
    with torch.autocast(texts.device.type, enabled=False):
        scores = torch.einsum("qhd,vhd->hqv", texts, videos)
    hardest = scores.masked_fill(owners[:, None] == owners, -torch.inf).amax(-1)
    return (MARGIN + hardest - scores.diagonal(dim1=1, dim2=2)).relu().sum()


def contrastive(scores: Tensor, video_of: Tensor) -> Tensor:
    """InfoNCE both ways on ``(captions, videos)`` logits. A video may have several captions among them."""
    right = scores.gather(1, video_of[:, None])
    others = scores.scatter(1, video_of[:, None], -1e4).logsumexp(0)[video_of, None]
    return functional.cross_entropy(scores, video_of) + functional.softplus(others - right).mean()
