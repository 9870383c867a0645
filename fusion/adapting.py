"""Fitting an adapter, in closed form: kernel ridge regression from videos to the mean of their captions.

A few hundred videos cannot teach a network much, but they do show which kinds of video get which words, and their
captions show what people vary when they describe one video. The settings were cross-validated on MSR-VTT.
"""

from dataclasses import replace

import numpy as np

from reelseek.core.arrays import Array, offsets_of, slices, unit
from reelseek.fusion.captions import CaptionSet
from reelseek.search.adapter import OWN_SHARE, Adapter, likeness
from reelseek.search.scorer import Scorer
from reelseek.store.segments import whole

MOST_ANCHORS = 2048
_RIDGE = 0.2
# A direction is damped once its variance is about so many times the mean.
_TEXT_TOLERANCE, _VIDEO_TOLERANCE = 6.0, 20.0
# With one caption a video nothing varies within a video, and this share of what varies between them is all there is.
_BETWEEN_VIDEOS = 0.05
_ROWS_A_BLOCK = 4096
_SAMPLE = 1024


def _whitening(scatter: Array, tolerance: float) -> Array:
    """Damps the directions that vary most. Weak ones, which few examples cannot measure, are left as they are."""
    variances, axes = np.linalg.eigh(scatter)
    relative = np.maximum(variances, 0) / max(variances.mean(), 1e-12)
    return (axes / np.sqrt(1 + relative / tolerance)) @ axes.T


def _spread(scores: Array) -> float:
    """Of the matching itself, without each row's and each column's own level."""
    scores = scores - scores.mean(0)
    return max(float((scores - scores.mean(1, keepdims=True)).std()), 1e-6)


def _means_and_scatter(texts: Array, counts: Array) -> tuple[Array, Array]:
    """Of centred captions in order of video: each video's mean, and their scatter about those means."""
    sums = np.add.reduceat(texts, offsets_of(counts)[:-1])
    means = sums / counts[:, None].astype(np.float32)
    return means, texts.T @ texts - (1 - _BETWEEN_VIDEOS) * (sums.T @ means)


def _regression(directions: Array, anchors: Array, targets: Array) -> Array:
    """Nyström's form, whose cost grows with the videos only in proportion. With all as anchors it is exact."""
    normal = _RIDGE * likeness(anchors, anchors).astype(np.float64)
    moments = np.zeros((len(anchors), targets.shape[1]))
    for part in slices(len(directions), _ROWS_A_BLOCK):
        kernel = likeness(directions[part], anchors).astype(np.float64)
        normal += kernel.T @ kernel
        moments += kernel.T @ targets[part]
    # Copies of one video would make it singular.
    return np.linalg.solve(normal + 1e-4 * np.eye(len(anchors)), moments).astype(np.float32)


def fit_adapter(untrained: Scorer, train: CaptionSet) -> Adapter:
    """At full strength. The fit sees both sides scaled so that their inner product is the untrained first stage."""
    scale = np.sqrt(untrained.column_shares)
    random = np.random.default_rng(0)
    texts = untrained.encode([train.texts[n] for n in np.argsort(train.video_of, kind="stable")], keep=True)
    texts *= scale
    typical = texts.mean(0, np.float64).astype(np.float32)
    texts -= typical
    some_texts = texts[random.permutation(len(texts))[:_SAMPLE]]
    captions, scatter = _means_and_scatter(texts, np.bincount(train.video_of))
    text_whitening = _whitening(scatter, _TEXT_TOLERANCE)
    text_whitening /= max(float(np.linalg.norm(some_texts @ text_whitening, axis=1).mean()), 1e-6)

    videos = untrained.embed(whole(train.keys))
    mean_video = videos.mean(0)
    centred = (videos - mean_video) * scale
    video_whitening = _whitening(centred.T @ centred, _VIDEO_TOLERANCE)
    directions = unit(centred @ video_whitening)
    order = random.permutation(len(videos))
    anchors, some_videos = directions[order[:MOST_ANCHORS]], videos[order[:_SAMPLE]]
    adapter = Adapter(
        mean_video=mean_video,
        video_whitening=scale[:, None] * video_whitening,
        anchors=anchors,
        corrections=_regression(directions, anchors, captions @ text_whitening - OWN_SHARE * directions),
        to_scores=text_whitening / scale,
        typical_query=unit(typical * scale),
        strength=np.ones(1, np.float32),
    )
    # On one scale with the untrained scores, a strength means the same for every encoder.
    own, expected = (_spread(some_texts * scale @ each.T) for each in (some_videos, adapter(some_videos)))
    return replace(adapter, to_scores=adapter.to_scores * (own / expected))
