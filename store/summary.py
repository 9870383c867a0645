"""What a store holds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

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
    """``videos`` counts those that have vectors in any feature."""

    path: str
    videos: int
    features: list[FeatureInfo]
    models: list[str]
    problems: list[Problem]


def describe(store: Store) -> StoreInfo:
    features, problems, keys = [], {}, [np.empty(0, np.uint64)]
    for feature in store.features():
        done, partial, failed = np.bincount(feature.statuses, minlength=3).tolist()
        frames = int(feature.frame_counts(feature.usable).sum())
        made = feature.identity
        features.append(
            FeatureInfo(
                feature.name, made.encoder, made.dim, made.sampling, done, partial, failed, frames, len(feature.shards)
            )
        )
        keys.append(feature.keys[feature.usable])
        for entry in map(feature.entry, np.flatnonzero(feature.statuses != Status.DONE).tolist()):
            video = entry.video
            problems[video.id] = Problem(video.id, video.path, entry.status.name.lower(), entry.cause)
    joined = np.sort(np.concatenate(keys))
    videos = len(joined) - int((joined[1:] == joined[:-1]).sum())
    return StoreInfo(str(store.root), videos, features, store.model_names(), [problems[i] for i in sorted(problems)])
