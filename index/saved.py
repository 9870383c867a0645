"""An index, and its files. They are read whole, never mapped, so any of them may be deleted beside a search."""

import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO
from weakref import WeakValueDictionary

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.derived import is_sound, write_derived
from reelseek.core.errors import ReelseekError
from reelseek.core.files import digest, read_json, write_json
from reelseek.index.layer import Effort, Layer
from reelseek.index.library import faiss
from reelseek.index.projection import Projection
from reelseek.index.truth import Truth

DEFAULT_RECALL = 0.98
_FORMAT_VERSION = 1
_MANIFEST = "manifest.json"
_INDEX_FILE = re.compile(r"[0-9a-f]{16}\.(layer|dead|faiss|rows|projection|truth)")


@dataclass(frozen=True)
class Wishes:
    """What the user asked of an index. Updates keep to it."""

    factory: str | None = None
    target_recall: float = DEFAULT_RECALL


@dataclass(frozen=True)
class Index:
    """A base layer, a small flat layer of recent additions, and the base's rows that are out of date.

    Attributes:
        signature: That of its corpus, like ``contents`` and ``features``.
        kind: The base layer's FAISS factory string.
        trained_on: How many rows the base layer had, and ``trained_probes`` what effort it needed, when it was made.
    """

    base: Layer
    signature: str
    contents: str
    features: list[str]
    kind: str
    trained_on: int
    wishes: Wishes
    recent: Layer | None = None
    dead: Array = field(default_factory=lambda: np.empty(0, np.int64))
    trained_probes: int = 1
    effort: Effort = field(default_factory=Effort)
    recall: float = 1.0
    latency_ms: float | None = None

    @cached_property
    def alive(self) -> Array | None:
        """A mask of the base layer's rows, or ``None`` if all are current."""
        if not len(self.dead):
            return None
        alive = np.ones(len(self.base.rows), bool)
        alive[self.dead] = False
        return alive


_PLAIN_FIELDS = ("signature", "contents", "features", "kind", "trained_on", "trained_probes", "recall", "latency_ms")
_layers_by_file: WeakValueDictionary[Path, Layer] = WeakValueDictionary()
"""The layers in this process that are on disk too, so that none is read or written twice."""


def _write_layer(layer: Layer, path: Path) -> None:
    with path.open("wb") as file:
        np.save(file, layer.rows)
        np.save(file, [layer.projection is not None, layer.truth is not None])
        for part in filter(None, (layer.projection, layer.truth)):
            for array in vars(part).values():
                np.save(file, array)
        faiss.write_index(layer.index, faiss.PyCallbackIOWriter(file.write))


def _read_layer(file: BinaryIO) -> Layer:
    rows = np.load(file)
    has_projection, has_truth = np.load(file)
    projection = Projection(np.load(file), np.load(file), np.load(file)) if has_projection else None
    truth = Truth(np.load(file), np.load(file), np.load(file)) if has_truth else None
    # Through a callback, since FAISS cannot open every path on Windows.
    index = faiss.read_index(faiss.PyCallbackIOReader(file.read))
    if index.ntotal != len(rows):
        raise ValueError("an index and its table differ in length")
    return Layer(index, rows, projection, truth)


def _sound_file(folder: Path, name: str) -> Path:
    if not (_INDEX_FILE.fullmatch(name) and is_sound(folder / name)):
        raise ValueError(f"'{name}' is damaged")
    return folder / name


def _loaded_layer(folder: Path, name: str) -> Layer:
    layer = _layers_by_file.get(folder / name)
    if layer is None:
        with _sound_file(folder, name).open("rb") as file:
            layer = _layers_by_file[folder / name] = _read_layer(file)
    return layer


def _saved_layer(folder: Path, layer: Layer) -> str:
    for path, known in list(_layers_by_file.items()):
        if known is layer and path.parent == folder and path.exists():
            return path.name
    path = write_derived(folder, "layer", lambda aside: _write_layer(layer, aside))
    _layers_by_file[path] = layer
    return path.name


def _saved_dead(folder: Path, dead: Array) -> str:
    return write_derived(folder, "dead", lambda aside: aside.write_bytes(dead.astype("<i8").tobytes())).name


def _manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = read_json(folder / _MANIFEST)
    except (OSError, ReelseekError):
        return {}
    return manifest if isinstance(manifest, dict) else {}


def read_wishes(folder: Path) -> Wishes:
    """They outlive an index that has to be made again."""
    manifest = _manifest(folder)
    factory, recall = manifest.get("factory"), manifest.get("target_recall")
    return Wishes(factory, recall) if isinstance(factory, str | None) and isinstance(recall, float | int) else Wishes()


def read_index(folder: Path) -> Index | None:
    """An index can always be made again, so one that does not match its checksums counts as absent."""
    manifest = _manifest(folder)
    if manifest.pop("checksum", None) != digest(manifest) or manifest.get("format") != _FORMAT_VERSION:
        return None
    try:
        index = Index(
            base=_loaded_layer(folder, manifest["base"]),
            wishes=Wishes(manifest["factory"], manifest["target_recall"]),
            effort=Effort(manifest["probes"], manifest["fetch"]),
            **{name: manifest[name] for name in _PLAIN_FIELDS},
        )
        if manifest["recent"]:
            index = replace(index, recent=_loaded_layer(folder, manifest["recent"]))
        if manifest["dead"]:
            index = replace(index, dead=np.fromfile(_sound_file(folder, manifest["dead"]), "<i8"))
    except (OSError, RuntimeError, ValueError, EOFError, KeyError):
        return None
    return index


def write_index(folder: Path, index: Index) -> None:
    """A new manifest switches it in, in one step. Only then do the last one's files go."""
    files = {
        "base": _saved_layer(folder, index.base),
        "recent": _saved_layer(folder, index.recent) if index.recent else "",
        "dead": _saved_dead(folder, index.dead) if len(index.dead) else "",
    }
    manifest = {name: getattr(index, name) for name in _PLAIN_FIELDS}
    manifest |= {"format": _FORMAT_VERSION, **files, **asdict(index.wishes), **asdict(index.effort)}
    write_json(folder / _MANIFEST, {**manifest, "checksum": digest(manifest)})
    for file in folder.iterdir():
        if _INDEX_FILE.fullmatch(file.name) and file.name not in files.values():
            with suppress(OSError):  # On Windows, another process may be reading it. The next switch tries again.
                file.unlink()
