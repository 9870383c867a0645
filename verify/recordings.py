"""From the names that a user gives to the frames that verification reads."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike
from reelseek.core.hardware import Hardware
from reelseek.core.names import StoredId, is_file
from reelseek.core.places import file_at, is_remote, real_path
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.feature_settings import FeatureSettings
from reelseek.extract.on_demand import entries_for, extract_aside
from reelseek.extract.sampling import Sampling
from reelseek.search.likeness import visual_feature
from reelseek.search.untrained import aligned_features
from reelseek.store.feature import Feature
from reelseek.store.shard import Entry
from reelseek.store.store import Store


def frame_feature(store: Store, name: str | None = None) -> Feature:
    """The named feature, or else the fullest of those that follow a video's time. Among equals, CLIP."""
    if name or not store.feature_names():
        return visual_feature(store, name)
    features = [store.feature(each) for each in (*aligned_features(store), *store.feature_names())]
    return max(features, key=lambda feature: (_follows_time(feature), len(feature.usable), feature.name == "clip"))


def _follows_time(feature: Feature) -> bool:
    """A few frames spread over a video would miss most of its steps."""
    sampling = feature.identity.sampling
    is_sparse = sampling.get("frames") or sampling.get("least_frames")
    return not is_sparse and bool(feature.frame_counts(feature.usable[:100]).any())


def clip_at(fps: float) -> FeatureSettings:
    """For files, where no store has a feature to match."""
    return FeatureSettings("clip", Spec.parse("clip"), Sampling(fps=fps))


def recordings_of(
    store: Store | None, feature: Feature | None, names: Sequence[PathLike], hardware: Hardware, fps: float
) -> list[Entry]:
    """Without a feature, the names must be files, which CLIP sees at ``fps``."""
    if store is not None and feature is not None:
        entries = entries_for(store, feature, names, hardware)
    else:
        for name in names:
            if not is_file(name):
                raise ReelseekError(f"No such file: '{name}'.")
        entries = extract_aside(clip_at(fps), names, hardware)
    return [
        _fingerprinted(entry) if entry.video.path and is_file(name) else entry
        for name, entry in zip(names, entries, strict=True)
    ]


def _fingerprinted(entry: Entry) -> Entry:
    """So that a file which was extracted aside is known again when its pictures are wanted."""
    if entry.video.fingerprint:
        return entry
    from reelseek.extract.sources import content_fingerprint

    return replace(entry, video=replace(entry.video, fingerprint=content_fingerprint(file_at(entry.video.path))))


def videos_in_folder(name: PathLike) -> list[str]:
    """Empty if the name is of one video: a file, a stored name or a folder of frames. A prefix ends in ``/``."""
    is_prefix = is_remote(name) and not isinstance(name, StoredId) and str(name).endswith("/")
    if not is_prefix and (is_remote(name) or not (is_file(name) and Path(name).expanduser().is_dir())):
        return []
    from reelseek.extract.sources import find_videos

    paths = [found.path for found in find_videos([name])]
    return [] if paths == [real_path(name)] else paths


def with_folders_opened(names: PathLike | Sequence[PathLike], *, but: PathLike | None = None) -> list[PathLike]:
    """Each folder gives way to its videos, leaving out ``but`` unless it is the only one."""
    left_out = real_path(but) if but is not None else None
    videos: list[PathLike] = []
    for name in [names] if isinstance(names, str | os.PathLike) else names:
        paths = videos_in_folder(name)
        videos += [path for path in paths if path != left_out] or paths or [name]
    return videos
