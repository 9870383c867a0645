"""Clearing what killed runs and removed features leave in a store. No link is followed out of it."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from reelseek.core.errors import ReelseekError
from reelseek.core.files import UNFINISHED_SUFFIX, read_json, stats_of
from reelseek.store.store import Store

_ABANDONED_AFTER_SECONDS = 24 * 3600


def delete(path: Path) -> None:
    """A file, a folder with its contents, or a link without what it leads to."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def clear_leftovers(store: Store) -> None:
    # A long run's claims are old, but its commits show that it is alive.
    if store.owns(store.claims_folder) and all(map(_is_abandoned, store.root.glob("features/*"))):
        for path in store.claims_folder.glob("*"):
            if _is_abandoned(path):
                delete(path)
    for path in list(_temporary_paths(store.root)):
        if _is_abandoned(path):
            delete(path)
    clear_orphaned_indexes(store)


def _temporary_paths(root: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(root):
        holds_saved_rows = Path(folder).match("features/*/unfinished")
        for name in (*folders, *files):
            if holds_saved_rows or (name.startswith(".") and name.endswith(UNFINISHED_SUFFIX)):
                yield Path(folder, name)


def _is_abandoned(path: Path) -> bool:
    inside = [] if path.is_symlink() else path.rglob("*")
    changed = [stat.st_mtime for stat in stats_of([path, *inside]).values()]
    return bool(changed) and time.time() - max(changed) > _ABANDONED_AFTER_SECONDS


def clear_orphaned_indexes(store: Store) -> None:
    """Delete each index that was made from a feature or a model that has gone."""
    if store.owns(store.index_folder("")):
        orphans = [folder for folder in store.index_folder("").glob("*") if _is_orphaned(store, folder)]
        if orphans:
            store.release()
        for folder in orphans:
            delete(folder)


def _is_orphaned(store: Store, index: Path) -> bool:
    features = store.all_names()
    kind, _, rest = index.name.partition("-")
    if kind == "model" and rest not in store.model_names():
        return True
    made_from = _listed_features(
        store.model_folder(rest) / "model.json" if kind == "model" else index / "manifest.json"
    )
    if made_from is not None:
        return not made_from <= set(features)
    # The first release listed no features in a manifest, and named the folder after them.
    any_feature = "(" + "|".join(map(re.escape, features)) + ")"
    names = {"text": f"text([-+]{any_feature})*", "procedure": f"procedure-{any_feature}-.+"}
    names |= {each: f"{each}-{any_feature}" for each in ("plain", "like", "content")}
    return kind in names and not (features and re.fullmatch(names[kind], index.name))


def _listed_features(record: Path) -> set[str] | None:
    try:
        return set(read_json(record)["features"]) or None
    except (OSError, ReelseekError, KeyError, TypeError):
        return None
