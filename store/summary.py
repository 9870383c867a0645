"""What a store holds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from reelseek.store.feature import Feature
from reelseek.store.library import PassedOver, read_passed_over, read_sources
from reelseek.store.segments import keys_in_any
from reelseek.store.shard import Status
from reelseek.store.store import Store


@dataclass(frozen=True)
class Problem:
    """A video that is ``partial`` or ``failed``, and why."""

    video_id: str
    path: str
    status: str
    cause: str


@dataclass(frozen=True)
class FeatureInfo:
    """A feature of timed text has a ``dim`` of 0, and its ``frames`` are cues."""

    name: str
    encoder: str
    dim: int
    sampling: dict[str, Any]
    done: int
    partial: int
    failed: int
    frames: int
    shards: int


@dataclass(frozen=True)
class StoreInfo:
    """``videos`` counts those that have vectors in any feature. ``passed_over`` is as of each source's last scan."""

    path: str
    videos: int
    features: list[FeatureInfo]
    models: list[str]
    problems: list[Problem]
    sources: list[str]
    passed_over: list[PassedOver]


def describe(store: Store) -> StoreInfo:
    features, problems = store.all_features(), {}
    for feature in features:
        for entry in map(feature.entry, np.flatnonzero(feature.statuses != Status.DONE).tolist()):
            video = entry.video
            problems[video.id] = Problem(video.id, video.path, entry.status.name.lower(), entry.cause)
    return StoreInfo(
        path=str(store.root),
        videos=len(keys_in_any(features)),
        features=list(map(_feature_info, features)),
        models=store.model_names(),
        problems=[problems[video_id] for video_id in sorted(problems)],
        sources=read_sources(store),
        passed_over=read_passed_over(store),
    )


def _feature_info(feature: Feature) -> FeatureInfo:
    counts = np.bincount(feature.statuses, minlength=len(Status)).tolist()
    return FeatureInfo(
        name=feature.name,
        encoder=feature.identity.encoder,
        dim=feature.identity.dim,
        sampling=feature.identity.sampling,
        done=counts[Status.DONE],
        partial=counts[Status.PARTIAL],
        failed=counts[Status.FAILED],
        frames=int(feature.frame_counts(feature.usable).sum()),
        shards=len(feature.shards),
    )
