"""What may be searched by example, and its vectors."""

import os
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike
from reelseek.core.hardware import Hardware
from reelseek.search.options import check_query
from reelseek.store.feature import Feature
from reelseek.store.shard import Entry, Video
from reelseek.store.store import Store

if TYPE_CHECKING:
    from PIL.Image import Image

Picture: TypeAlias = "Image | Array"
Example: TypeAlias = "PathLike | Picture"


def _is_picture(value: Any) -> bool:
    from PIL.Image import Image

    is_pixels = isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.ndim == 3 and value.shape[2] == 3
    return isinstance(value, Image) or (is_pixels and value.size > 0)


def _described(value: Any) -> str:
    return f"{value.dtype} {value.shape}" if isinstance(value, np.ndarray) else type(value).__name__


def as_pictures(given: Any) -> list[Picture]:
    is_several = isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.ndim == 4)
    pictures = list(given) if is_several else [given]
    for picture in pictures or [given]:
        if not _is_picture(picture):
            raise ReelseekError(f"Expected a PIL image or (height, width, 3) uint8, not {_described(picture)}.")
    return pictures


def named_entry(store: Store, feature: Feature, name: PathLike, hardware: Hardware) -> Entry:
    from reelseek.extract.on_demand import entries_for

    if not isinstance(name, str | os.PathLike):
        raise ReelseekError(f"A video is named by its id or path, not by {_described(name)}.")
    check_query(str(name))
    return entries_for(store, feature, [name], hardware)[0]


def example_entry(store: Store, feature: Feature, example: Example, hardware: Hardware) -> tuple[str, Entry]:
    """What to list its hits under, and its vectors."""
    if isinstance(example, str | os.PathLike):
        return str(example), named_entry(store, feature, example, hardware)
    if not _is_picture(example):
        return "vector", Entry(Video(""), pooled=_as_vector(example, feature))
    from reelseek.extract.on_demand import encode_pictures

    frames = encode_pictures(store, feature, [example], hardware)
    return "picture", Entry(Video(""), frames=frames, seconds=np.zeros(1), pooled=frames[0])


def _as_vector(example: Any, feature: Feature) -> Array:
    dim, vector = feature.identity.dim, np.asarray(example) if hasattr(example, "__array__") else None
    if vector is None or vector.dtype.kind not in "fi" or vector.shape not in ((dim,), (1, dim)):
        raise ReelseekError(
            f"Cannot search by {_described(example if vector is None else vector)}. Give an id, a path, a PIL image, "
            f"(height, width, 3) uint8, or a vector of the {dim} numbers that '{feature.name}' has."
        )
    if not (np.isfinite(vector).all() and vector.any()):
        raise ReelseekError("A vector to search by must be finite, and not all zeros.")
    return vector.reshape(dim).astype(np.float32)
