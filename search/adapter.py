"""A map, learnt from captions, that moves a video's text-aligned vectors towards the way such videos are described."""

from dataclasses import dataclass

import numpy as np

from reelseek.core.arrays import Array, unit

OWN_SHARE = 0.28
"""How much of a video's own direction is expected in its captions, before any training video has its say."""
_SHARPNESS = 2.0


def likeness(first: Array, second: Array) -> Array:
    """The kernel between two sets of unit vectors: 1 for equal ones, and 0.14 for unrelated ones."""
    return np.exp(_SHARPNESS * (first @ second.T - 1))


@dataclass(frozen=True)
class Adapter:
    """It changes only the videos' side, so queries, the index's width and the second stage stay as they are.

    Attributes:
        mean_video: ``(dim,)``. With ``video_whitening``, it gives a video's direction among the training videos.
        anchors: ``(anchors, dim)``: the directions of training videos.
        corrections: ``(anchors, dim)``: what likeness to each anchor adds to the expected caption.
        to_scores: ``(dim, dim)``, from an expected caption to the vector that scores queries by their nearness to it.
        typical_query: ``(dim,)``, of length 1. It scores 0 with every adapted video.
        strength: The expected caption's share of the result.
    """

    mean_video: Array
    video_whitening: Array
    anchors: Array
    corrections: Array
    to_scores: Array
    typical_query: Array
    strength: Array

    def expected_captions(self, vectors: Array) -> Array:
        directions = unit((vectors - self.mean_video) @ self.video_whitening)
        return unit(OWN_SHARE * directions + likeness(directions, self.anchors) @ self.corrections)

    def __call__(self, vectors: Array) -> Array:
        mixed = (1 - self.strength) * vectors + self.strength * (self.expected_captions(vectors) @ self.to_scores)
        return mixed - np.outer(mixed @ self.typical_query, self.typical_query)
