"""A feature of videos and pictures that may not be in the store, for queries and comparisons. Nothing is written.

torch and the decoder are imported only when something must be encoded. The last few encoders used stay loaded.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from reelseek.core.arrays import Array, slices
from reelseek.core.errors import ReelseekError, first_line
from reelseek.core.files import PathLike
from reelseek.core.hardware import Hardware
from reelseek.core.places import file_at, real_path
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.feature_settings import FeatureSettings, stored_sampling
from reelseek.store.feature import Feature, Identity
from reelseek.store.naming import ids_named, means_file, usable_entry
from reelseek.store.shard import Entry, Status, Video
from reelseek.store.store import Store, check_same_identity

if TYPE_CHECKING:
    from reelseek.extract.encoders.loading import LoadedEncoder


def settings_of(store: Store, feature: Feature) -> FeatureSettings:
    """How to make more vectors like a stored feature's."""
    if not feature.identity.encoder:
        raise ReelseekError(f"Feature '{feature.name}' was imported, so a new file cannot be encoded to match it.")
    spec = Spec.parse(feature.identity.encoder).located(store.root)
    return FeatureSettings(feature.name, spec, stored_sampling(feature.name, feature.identity))


def stored_entries(feature: Feature, names: Sequence[PathLike]) -> list[Entry | None]:
    """Each named video's entry, or ``None`` for a file that the feature does not hold as it is now."""
    entries: list[Entry | None] = []
    for name, video_id in zip(names, ids_named(feature.store, names), strict=True):
        if video_id is not None and not means_file(feature.store, name):
            entries.append(usable_entry(feature, video_id))
            continue
        entry = feature.get(video_id) if video_id else None
        entries.append(entry if entry and entry.is_usable and _is_unchanged(entry.video) else None)
    return entries


def _is_unchanged(video: Video) -> bool:
    file = file_at(video.path)
    status = file.stat() if video.path and file.exists() else None
    return status is not None and (status.st_size, status.st_mtime_ns) == (video.size, video.mtime_ns)


def entries_for(store: Store, feature: Feature, names: Sequence[PathLike], hardware: Hardware) -> list[Entry]:
    """Each named video's entry: from the store where it is there, else extracted now and not kept."""
    stored = dict(zip(names, stored_entries(feature, names), strict=True))
    lacking = [name for name, entry in stored.items() if entry is None]
    fresh = extract_aside(settings_of(store, feature), lacking, hardware, feature) if lacking else []
    stored |= dict(zip(lacking, fresh, strict=True))
    return [entry for name in names if (entry := stored[name])]


def extract_aside(
    settings: FeatureSettings, files: Sequence[PathLike], hardware: Hardware, like: Feature | None = None
) -> list[Entry]:
    """The entries of videos and images, with their names as ids. ``like`` is a feature that they must match."""
    from reelseek.extract.extractor import encode_files

    loaded, identity = _matching_encoder(settings, hardware, like)
    paths = [real_path(file) for file in files]
    entries = {path: _still_entry(path, loaded, identity, hardware) for path in paths if _is_still(path)}
    if videos := [path for path in dict.fromkeys(paths) if path not in entries]:
        entries.update(zip(videos, encode_files(settings, loaded, videos, hardware), strict=True))
    named = []
    for file, path in zip(files, paths, strict=True):
        entry = entries[path]
        if entry.status == Status.FAILED:
            raise ReelseekError(f"Cannot read '{file}': {entry.cause}.")
        if entry.status == Status.PARTIAL:
            logging.getLogger("reelseek").warning("Only part of '%s' could be read: %s.", file, entry.cause)
        # As float16, like every stored entry.
        named.append(replace(entry, video=replace(entry.video, id=str(file)), pooled=entry.pooled.astype(np.float16)))
    return named


def encode_pictures(store: Store, feature: Feature, pictures: Sequence[Any], hardware: Hardware) -> Array:
    """``(pictures, dim) float32`` in a feature's space, not normalised.

    Args:
        pictures: PIL images, or uint8 arrays shaped ``(height, width)`` or ``(height, width, 3 or 4)``.
    """
    from reelseek.extract.media.picture import fit

    shown = list(map(_InMemory, pictures))
    loaded, identity = _matching_encoder(settings_of(store, feature), hardware, feature)
    vectors = np.empty((len(shown), identity.dim), np.float32)
    for part in slices(len(shown), loaded.batch_size):
        vectors[part] = _encode_fitted(loaded, [fit(picture, loaded.encoder.framing) for picture in shown[part]])
    return vectors


class _InMemory:
    """A picture that the caller holds, as a viewer would show it."""

    def __init__(self, picture: Any) -> None:
        from PIL import Image

        from reelseek.extract.media.images import as_shown

        if isinstance(picture, np.ndarray):
            if picture.dtype != np.uint8 or picture.ndim < 2 or picture.shape[2:] not in ((), (3,), (4,)):
                raise ReelseekError(f"A picture is uint8 (height, width, 3), not {picture.dtype} {picture.shape}.")
            picture = Image.fromarray(picture)
        if not isinstance(picture, Image.Image):
            raise ReelseekError(f"A picture is a PIL image or a uint8 array, not {type(picture).__name__}.")
        if not min(picture.size):
            raise ReelseekError("The picture is empty.")
        self._image = as_shown(picture)
        self.size = self._image.size

    def image(self, size: tuple[int, int]) -> Any:
        return self._image


def _encode_fitted(loaded: "LoadedEncoder", pictures: Sequence[Array]) -> Array:
    """An encoder of clips sees each picture held still."""
    shape = loaded.encoder.framing.shape
    return np.asarray(loaded.encoder.encode(np.stack([np.broadcast_to(picture, shape) for picture in pictures])))


def _is_still(path: str) -> bool:
    from reelseek.extract.file_kinds import is_animation
    from reelseek.extract.frame_folders import is_image

    return is_image(path) and file_at(path).is_file() and not is_animation(path)


def _still_entry(path: str, loaded: "LoadedEncoder", identity: Identity, hardware: Hardware) -> Entry:
    """Starting a decoding process would take ten times as long as encoding one picture."""
    from PIL import Image

    from reelseek.extract.media.images import Still
    from reelseek.extract.media.picture import fit

    try:
        pixels = fit(Still(file_at(path)), loaded.encoder.framing, scale_early=hardware.precision != "float32")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        return Entry(Video(path, path), Status.FAILED, first_line(error))
    frames = _encode_fitted(loaded, [pixels]).astype(np.float16)
    if not np.isfinite(frames).all():
        return Entry(Video(path, path), Status.FAILED, "the encoder gave NaN, or a value too large for float16")
    return Entry(
        Video(path, path), duration_seconds=1, frames=frames, seconds=np.zeros(1), pooled=identity.pool(frames)
    )


def _matching_encoder(
    settings: FeatureSettings, hardware: Hardware, like: Feature | None
) -> tuple["LoadedEncoder", Identity]:
    from reelseek.extract.extractor import identity_of

    weights_file = settings.spec.weights_file
    loaded = _warm_encoder(settings.spec, hardware, Path(weights_file).stat().st_mtime_ns if weights_file else 0)
    identity = identity_of(settings, loaded)
    if like is not None:
        check_same_identity(like.name, like.identity, replace(identity, encoder=like.identity.encoder))
    return loaded, identity


@lru_cache(3)
def _warm_encoder(spec: Spec, hardware: Hardware, _weights_stamp: int) -> "LoadedEncoder":
    from reelseek.extract.encoders.loading import load_encoder

    return load_encoder(spec, hardware.each_device()[0])
