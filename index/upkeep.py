"""Bringing an index up to date with the store. A new manifest switches it in one step.

An index is a base layer, a small exact layer of recent additions, and a list of rows that are out of date.
"""

import io
import itertools
import secrets
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError

from reelseek.core.arrays import Array, positions_in
from reelseek.core.errors import ReelseekError
from reelseek.core.files import digest, read_json, write_bytes, write_json
from reelseek.index.building import EXACT_UP_TO_VALUES, build, embed_rows, fill
from reelseek.index.layer import Effort, Layer
from reelseek.index.recall import Truth, tune
from reelseek.index.space import Space, stamps_of
from reelseek.store.shard import FORMAT_VERSION
from reelseek.store.store import Store, check_format

DEFAULT_RECALL = 0.98
_MOST_RECENT_VALUES = EXACT_UP_TO_VALUES // 2
_MOST_DEAD_SHARE = 0.25
_MOST_GROWTH = 4
_MOST_SLOWDOWN = 2


@dataclass(frozen=True)
class Manifest:
    """``signature`` pins the model and feature identities, and ``contents`` the store's shards."""

    signature: str
    contents: str
    base: str
    kind: str
    trained_on: int
    trained_probes: int = 1
    recent: str = ""
    dead: str = ""
    factory: str | None = None
    target_recall: float = DEFAULT_RECALL
    probes: int = 1
    fetch: int = 1
    recall: float = 1.0
    latency_ms: float | None = None
    format: int = FORMAT_VERSION


@dataclass(frozen=True)
class Index:
    """An open index. ``alive`` masks the base layer's rows, or is ``None`` if all are current."""

    manifest: Manifest
    base: Layer
    recent: Layer | None
    alive: Array | None
    folder: Path

    @property
    def effort(self) -> Effort:
        return Effort(self.manifest.probes, self.manifest.fetch)


def contents_of(space: Space) -> str:
    return digest([[shard.path.name for shard in feature.shards] for feature in space.features.values()])


def _open(folder: Path) -> Index | None:
    """An index can always be made again, so one that is damaged counts as absent."""
    try:
        fields: dict[str, Any] = read_json(folder / "manifest.json")
    except (FileNotFoundError, ReelseekError):
        return None
    check_format(folder, fields.get("format"))
    try:
        manifest = Manifest(**fields)
        base, alive = Layer.load(folder, manifest.base), None
        if manifest.dead:
            alive = np.ones(len(base.rows), bool)
            alive[np.load(folder / f"{manifest.dead}.dead")] = False
        return Index(manifest, base, Layer.load(folder, manifest.recent) if manifest.recent else None, alive, folder)
    except (OSError, RuntimeError, ValueError, EOFError, SafetensorError):
        return None


def current_index(store: Store, space: Space) -> Index:
    """The space's index, built or updated first if it is behind the store."""
    folder = store.root / "indexes" / space.name

    def is_current(index: Index) -> bool:
        return (index.manifest.signature, index.manifest.contents) == (space.signature, contents_of(space))

    if (index := _open(folder)) and is_current(index):
        return index
    with store.lock(f"index-{space.name}"):
        if (index := _open(folder)) and is_current(index):
            return index
        if index and index.manifest.signature == space.signature and (manifest := _update(index, space)):
            return _switch(folder, manifest)
        wishes = (index.manifest.factory, index.manifest.target_recall) if index else (None, DEFAULT_RECALL)
        return _switch(folder, _rebuild(folder, space, *wishes, measure=False))


def rebuilt_index(store: Store, space: Space, factory: str | None, recall: float) -> Index:
    """Build the index afresh, and measure it. Later updates keep to the same wishes."""
    if not 0 < recall <= 1:
        raise ReelseekError(f"--recall must be above 0 and at most 1, not {recall}.")
    folder = store.root / "indexes" / space.name
    with store.lock(f"index-{space.name}"):
        return _switch(
            folder, _rebuild(folder, space, factory or ("Flat" if recall == 1 else None), recall, measure=True)
        )


def _switch(folder: Path, manifest: Manifest) -> Index:
    write_json(folder / "manifest.json", asdict(manifest))
    for file in folder.iterdir():
        # Searches under way have these files mapped, and lose nothing.
        if file.stem not in ("manifest", manifest.base, manifest.recent, manifest.dead):
            file.unlink()
    if (index := _open(folder)) is None:
        raise ReelseekError(f"The index just written to '{folder}' cannot be read back.")
    return index


def _rebuild(folder: Path, space: Space, factory: str | None, recall: float, *, measure: bool) -> Manifest:
    if not len(keys := space.keys()):
        raise ReelseekError(f"No video in the store has {' and '.join(space.features)}.")
    # In the store's own order, shards are read from end to end.
    first = next(iter(space.features.values()))
    positions = first.find(keys)
    keys = keys[np.lexsort((first.row_of[positions], first.shard_of[positions]))] if len(first) else keys
    layer, truth, kind = build(space, space.segments(keys), factory, measure=measure)
    manifest = Manifest(
        space.signature, contents_of(space), "", kind, len(layer.rows), factory=factory, target_recall=recall
    )
    manifest = _with_base(folder, manifest, layer, truth)
    return replace(manifest, trained_probes=manifest.probes)


def _with_base(folder: Path, manifest: Manifest, layer: Layer, truth: Truth | None) -> Manifest:
    manifest = replace(manifest, base=layer.save(folder))
    if truth is None:
        return manifest
    truth.save(folder, manifest.base)
    measured = tune(layer, truth, manifest.target_recall)
    return replace(manifest, **asdict(measured.effort), recall=measured.recall, latency_ms=measured.latency_ms)


def _update(index: Index, space: Space) -> Manifest | None:
    """The manifest after adding and retiring rows, or ``None`` if it is time to rebuild."""
    folder, base, keys = index.folder, index.base, space.keys()
    stamps, indexed = stamps_of(space, keys), np.zeros(len(keys), bool)

    def still_current(layer: Layer) -> Array:
        order = np.argsort(layer.rows["key"])
        positions = np.empty(len(order), int)
        positions[order] = positions_in(keys, layer.rows["key"][order])
        current = (positions >= 0) & (stamps[positions] == layer.rows["stamp"])
        indexed[positions[current]] = True
        return current

    if not len(keys) or (dead := np.flatnonzero(~still_current(base))).size > _MOST_DEAD_SHARE * len(base.rows):
        return None
    chunks = []
    if index.recent and len(kept := np.flatnonzero(still_current(index.recent))):
        chunks.append((index.recent.rows[kept], index.recent.vectors(kept)))
    new = space.segments(keys[~indexed])
    added = len(new) + sum(len(rows) for rows, _ in chunks)
    dim = len(base.projection.centre) if base.projection else base.index.d
    rows = len(base.rows) + added
    outgrown = rows * dim > EXACT_UP_TO_VALUES if base.is_exact else rows > _MOST_GROWTH * index.manifest.trained_on
    if outgrown and index.manifest.factory != "Flat":
        return None
    manifest = replace(index.manifest, contents=contents_of(space), recent="", dead=_save_dead(folder, dead))
    if not added:
        return manifest
    source = itertools.chain(chunks, embed_rows(space, new) if len(new) else ())
    if added * dim <= _MOST_RECENT_VALUES:
        fill(recent := Layer.flat(dim), None, source, added)
        return replace(manifest, recent=recent.save(folder))
    layer, truth = (
        Layer.load(folder, manifest.base, writable=True),
        None if base.is_exact else Truth.load(folder, manifest.base),
    )
    fill(layer, truth, source, added)
    manifest = _with_base(folder, manifest, layer, truth)
    spoiled = manifest.recall < min(manifest.target_recall, index.manifest.recall)
    return None if spoiled or manifest.probes > _MOST_SLOWDOWN * manifest.trained_probes else manifest


def _save_dead(folder: Path, rows: Array) -> str:
    if not len(rows):
        return ""
    np.save(buffer := io.BytesIO(), rows)
    write_bytes(folder / f"{(name := secrets.token_hex(8))}.dead", buffer.getbuffer())
    return name
