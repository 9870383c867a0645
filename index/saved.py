"""An index, and the folder in which it is kept: a manifest, and the files that it names."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from reelseek.core.errors import ReelseekError
from reelseek.core.files import digest, read_json, write_json
from reelseek.index.codes import HeldCodes
from reelseek.index.corpus import ROW, Contents
from reelseek.index.files import INDEX_FILE, read_array, read_codes, write_array, write_codes
from reelseek.index.layer import Layer
from reelseek.index.partition import Partition, Settings
from reelseek.index.recall import Effort

_FORMAT_VERSION = 1
_MANIFEST = "manifest.json"
_PLAIN_FIELDS = ("kind", "trained_on", "trained_probes", "recall")

Holder = Callable[[Sequence[Path]], Sequence[HeldCodes | None]]
"""Has files of codes loaded, here or elsewhere. One that is damaged or gone gives ``None``."""

Record = dict[str, Any]
"""A partition as the manifest lists it."""


@dataclass(frozen=True)
class Index:
    """No video is current in more than one partition. New ones join the last.

    Attributes:
        signature: That of its corpus, like ``features`` and ``contents``, which is ``None`` if it is not known.
    """

    signature: str
    features: list[str]
    settings: Settings
    contents: Contents | None = None
    partitions: Sequence[Partition] = ()

    @property
    def is_spent(self) -> bool:
        """Whether a partition has gone for good, so that the index must be read again."""
        return any(partition.base.codes.is_gone for partition in self.partitions)


def hold_here(paths: Sequence[Path]) -> list[HeldCodes | None]:
    return list(map(read_codes, paths))


# The layers in this process that are on disk too, so that none is read or written twice.
_layers: WeakValueDictionary[tuple[Holder, Path, str, str], Layer] = WeakValueDictionary()
_files: WeakKeyDictionary[Layer, list[str]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Shelf:
    """An index's folder. ``holder`` loads the base layers; the small recent ones are always in this process."""

    folder: Path
    holder: Holder = hold_here

    def settings(self) -> Settings:
        """They outlive an index that has to be made again."""
        manifest, usual = self._manifest(), Settings()
        factory, recall, size = (manifest.get(name, value) for name, value in asdict(usual).items())
        if isinstance(factory, str | None) and isinstance(recall, float | int) and isinstance(size, int) and size > 0:
            return Settings(factory, recall, size)
        return usual

    def read(self, signature: str) -> Index | None:
        """The index, if it has this signature. Damaged partitions are left out, for the next update to make again."""
        manifest = self._manifest()
        if manifest.pop("checksum", None) != digest(manifest) or manifest.get("format") != _FORMAT_VERSION:
            return None
        if manifest.get("signature") != signature or "partitions" not in manifest:
            return None
        records = manifest["partitions"]
        if not all(INDEX_FILE.fullmatch(name) for record in records for name in files_of(record)):
            return None
        bases = self._loaded([record["base"] for record in records], self.holder)
        sound = list(filter(None, map(self._partition, records, bases)))
        contents = manifest["contents"] if len(sound) == len(records) else None
        settings = Settings(manifest["factory"], manifest["target_recall"], manifest["partition_size"])
        return Index(signature, manifest["features"], settings, contents, sound)

    def _manifest(self) -> dict[str, Any]:
        try:
            manifest = read_json(self.folder / _MANIFEST)
        except (OSError, ReelseekError):
            return {}
        return manifest if isinstance(manifest, dict) else {}

    def _loaded(self, files: Sequence[list[str]], holder: Holder) -> list[Layer | None]:
        """Each layer's files are its codes and its rows."""
        layers = [_layers.get((holder, self.folder, codes, rows)) for codes, rows in files]
        lacking = [place for place, layer in enumerate(layers) if layer is None or layer.codes.is_gone]
        for place, codes in zip(lacking, holder([self.folder / files[place][0] for place in lacking]), strict=True):
            rows = read_array(self.folder / files[place][1], ROW)
            layers[place] = None
            if codes is not None and rows is not None and codes.shape.rows == len(rows):
                layers[place] = self._noted(Layer(codes, rows), files[place], holder)
        return layers

    def _noted(self, layer: Layer, files: list[str], holder: Holder) -> Layer:
        _layers[holder, self.folder, files[0], files[1]], _files[layer] = layer, files
        return layer

    def _partition(self, record: Record, base: Layer | None) -> Partition | None:
        [recent] = self._loaded([record["recent"]], hold_here) if record["recent"] else [None]
        dead = read_array(self.folder / record["dead"][0], "<i8") if record["dead"] else np.empty(0, np.int64)
        if base is None or dead is None or (record["recent"] and recent is None):
            return None
        plain = {name: record[name] for name in _PLAIN_FIELDS}
        return Partition(base, recent=recent, dead=dead, effort=Effort(record["probes"], record["fetch"]), **plain)

    def _saved(self, layer: Layer) -> list[str]:
        files = _files.get(layer)
        if files is None or not all((self.folder / name).exists() for name in files):
            files = [write_codes(self.folder, layer.codes.here()), write_array(self.folder, "rows", layer.rows)]
            self._noted(layer, files, hold_here)
        return files

    def record(self, partition: Partition) -> Record:
        """Write whichever of its files are not there yet."""
        return {
            "base": self._saved(partition.base),
            "recent": self._saved(partition.recent) if partition.recent else [],
            "dead": [write_array(self.folder, "dead", partition.dead.astype("<i8"))] if len(partition.dead) else [],
            **{name: getattr(partition, name) for name in _PLAIN_FIELDS},
            **asdict(partition.effort),
        }

    def handed_over(self, partition: Partition) -> Partition:
        """With its base in the holder's hands, so that a process need not have room for all that it builds."""
        [base] = self._loaded([self._saved(partition.base)], self.holder)
        return partition if base is None or base is partition.base else replace(partition, base=base)

    def switch_to(self, index: Index, records: Sequence[Record]) -> None:
        """A new manifest brings in these partitions, in one step. Only then do the last one's files go."""
        manifest = {
            "format": _FORMAT_VERSION,
            "signature": index.signature,
            "features": index.features,
            **asdict(index.settings),
            "partitions": list(records),
            "contents": index.contents,
        }
        write_json(self.folder / _MANIFEST, {**manifest, "checksum": digest(manifest)})
        named = {name for record in records for name in files_of(record)}
        for file in self.folder.iterdir():
            if INDEX_FILE.fullmatch(file.name) and file.name not in named:
                with suppress(OSError):  # On Windows, another process may be reading it. The next switch tries again.
                    file.unlink()


def files_of(record: Record) -> list[str]:
    return [*record["base"], *record["recent"], *record["dead"]]
