"""A feature of one video that may not be in the store, for queries and comparisons."""

import logging
import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike
from reelseek.core.hardware import Hardware
from reelseek.extract.encoders.loading import load_encoder
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.extractor import Extractor
from reelseek.extract.planning import Work
from reelseek.extract.recipes import Recipe
from reelseek.extract.sampling import Sampling
from reelseek.store.feature import Feature
from reelseek.store.shard import Entry, Status, Video
from reelseek.store.store import Store, check_same_identity


class StoredId(str):
    """A name that is only ever looked up in the store, never on disk: what a server's client may name."""


def is_file(name: PathLike) -> bool:
    text = os.fspath(name)
    return not isinstance(name, StoredId) and "\0" not in text and os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111


def stored_entry(feature: Feature, name: PathLike) -> Entry | None:
    """The entry that an id or stem names or, if ``name`` is a file, that file's entry unless it has changed."""
    if not is_file(name):
        exact = feature.get(str(name))
        return exact if exact and exact.status <= Status.PARTIAL else feature.entry(feature.locate([str(name)])[0])
    path = Path(name).expanduser().resolve()
    status = path.stat()
    for entry in map(feature.entry, np.flatnonzero(feature.column("mtime_ns") == status.st_mtime_ns).tolist()):
        if (entry.video.path, entry.video.size) == (str(path), status.st_size) and entry.status <= Status.PARTIAL:
            return entry
    return None


def recipe_of(store: Store, feature: Feature) -> Recipe:
    if not feature.identity.encoder:
        raise ReelseekError(f"Feature '{feature.name}' was imported, so a new file cannot be encoded to match it.")
    spec = Spec.parse(feature.identity.encoder).located(store.root)
    return Recipe(feature.name, spec, Sampling(**feature.identity.sampling))


def entries_for(store: Store, feature: Feature, names: Sequence[PathLike], hardware: Hardware) -> list[Entry]:
    """Each named video's entry: from the store where it is there, else extracted now and not kept."""
    stored = {name: stored_entry(feature, name) for name in names}
    lacking = [name for name, entry in stored.items() if entry is None]
    fresh = extract_aside(recipe_of(store, feature), lacking, hardware, feature) if lacking else []
    stored |= dict(zip(lacking, fresh, strict=True))
    return [entry for name in names if (entry := stored[name])]


def extract_aside(
    recipe: Recipe, files: Sequence[PathLike], hardware: Hardware, like: Feature | None = None
) -> list[Entry]:
    """Run the usual guarded pipeline into a scratch store. ``like`` is a feature that the vectors must match."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Store(folder, create=True)
        paths = [str(Path(file).expanduser().resolve()) for file in files]
        work = [Work(Video(str(number), path), (recipe.name,)) for number, path in enumerate(paths)]
        outcome = Extractor(scratch, [recipe], hardware, _cached_loader).run(work)
        if failed := next((problem for problem in outcome.problems if problem.status == "failed"), None):
            raise ReelseekError(f"Cannot read '{files[int(failed.video_id)]}': {failed.cause}.")
        for problem in outcome.problems:
            file = files[int(problem.video_id)]
            logging.getLogger("reelseek").warning("Only part of '%s' could be read: %s.", file, problem.cause)
        made = scratch.feature(recipe.name)
        if like is not None:
            check_same_identity(like.name, like.identity, replace(made.identity, encoder=like.identity.encoder))
        entries = [made.entry(position) for position in made.locate([item.video.id for item in work]).tolist()]
    return [
        replace(entry, video=replace(entry.video, id=str(file))) for entry, file in zip(entries, files, strict=True)
    ]


_cached_loader = lru_cache(2)(load_encoder)
