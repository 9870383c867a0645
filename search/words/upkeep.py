"""Keeping a text feature's layers in step with its shards. New text gets a new layer, and small layers are merged."""

import contextlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.derived import is_sound, write_derived
from reelseek.search.words.layer import KIND, Layer, write_layer
from reelseek.store.feature import Feature
from reelseek.store.leftovers import delete


@dataclass(frozen=True)
class LiveLayer:
    """``positions`` has the place in ``feature`` of each of the layer's entries, or -1 for one that is out of date."""

    feature: Feature
    layer: Layer
    positions: Array


def current_layers(feature: Feature, previous: Sequence[Layer] = ()) -> list[LiveLayer]:
    """Layers that index each video's newest text exactly once."""
    folder: Path | None = feature.store.word_index_folder(feature.name)
    folder = folder if folder and feature.store.owns(folder) else None
    stored = list(folder.glob("[!.]*")) if folder else []
    layers = {layer.name: layer for layer in previous}
    for path in stored:
        if path.name not in layers and path.name.endswith(f".{KIND}") and is_sound(path):
            with contextlib.suppress(OSError, ValueError):  # Another process has just merged it away.
                layers[path.name] = Layer(path)
    cues = np.zeros(len(feature), np.int64)
    cues[feature.usable] = feature.frame_counts(feature.usable)
    lacking, kept = cues > 0, []
    for layer in sorted(layers.values(), key=lambda layer: (-layer.passages, layer.name)):
        live = _live(feature, layer, lacking)
        if np.mean(live.positions >= 0) > 0.5:
            kept.append(live)
            lacking[live.positions[live.positions >= 0]] = False
    while kept and cues[_indexed(kept[-1])].sum() <= 2 * cues[lacking].sum():
        lacking[_indexed(kept.pop())] = True
    if lacking.any():
        kept.append(_live(feature, _new_layer(feature, np.flatnonzero(lacking), folder), lacking))
    for path in stored:
        if all(path.name != live.layer.name for live in kept):
            with contextlib.suppress(OSError):
                delete(path)
    return kept


def _indexed(live: LiveLayer) -> Array:
    return live.positions[live.positions >= 0]


def _live(feature: Feature, layer: Layer, wanted: Array) -> LiveLayer:
    positions = feature.find(layer.entries["key"])
    if len(feature):
        is_current = wanted[positions] & (feature.revisions[positions] == layer.entries["revision"])
        positions = np.where(is_current, positions, -1)
    return LiveLayer(feature, layer, positions)


def _new_layer(feature: Feature, positions: Array, folder: Path | None) -> Layer:
    """Where the store cannot be written to, the layer lasts as long as this process."""

    def written_in(place: Path) -> Layer:
        return Layer(write_derived(place, KIND, lambda aside: write_layer(aside, feature, positions)))

    if folder:
        with contextlib.suppress(OSError, ValueError):
            return written_in(folder)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        return written_in(Path(scratch))
