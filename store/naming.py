"""Which one video a user means by a name: the resolver behind ``remove``, ``verify`` and ``--like``."""

import os
from collections.abc import Sequence

from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike
from reelseek.core.names import is_file
from reelseek.core.places import is_remote, real_path
from reelseek.store.feature import Feature
from reelseek.store.shard import Entry
from reelseek.store.store import Store


def means_file(store: Store, name: PathLike) -> bool:
    """Imported vectors may have addresses for ids, and naming one of those asks no bucket."""
    is_id = is_remote(name) and any(feature.has(str(name)) for feature in store.all_features())
    return not is_id and is_file(name)


def ids_named(store: Store, names: Sequence[PathLike]) -> list[str | None]:
    """The id that each name means, or ``None`` for a file that the store does not have.

    A file means only itself, and what is or was an id means only that video, whether or not it has vectors.
    Anything else is a file name, a stem or the end of a path, and must fit one video alone.
    """
    features = store.all_features()
    files = {name: real_path(name) for name in names if means_file(store, name)}
    at_path = _ids_at(features, list(files.values()))
    texts = [os.fspath(name) for name in names if name not in files]
    inexact = [text for text in texts if not any(feature.has(text) for feature in features)]
    resolved = store.video_names(inexact).resolve(inexact, where="the store", typed=True) if inexact else {}
    return [at_path.get(files[name]) if name in files else resolved.get(str(name), str(name)) for name in names]


def _ids_at(features: Sequence[Feature], paths: Sequence[str]) -> dict[str, str]:
    ids: dict[str, str] = {}
    for feature in features if paths else ():
        positions = feature.named(paths)
        ids.update(zip(feature.paths(positions), feature.ids(positions), strict=True))
    return ids


def usable_entry(feature: Feature, video_id: str) -> Entry:
    """A video's entry with vectors, or an error that says why there is none."""
    entry = feature.get(video_id)
    if entry is None:
        raise ReelseekError(f"'{video_id}' is not in the store's feature '{feature.name}'.")
    if not entry.is_usable:
        raise ReelseekError(f"'{video_id}' has no vectors, because it could not be read: {entry.cause}.")
    return entry
