"""Formats that hold named arrays: a folder of .npy or .pt files, .npz, and HDF5."""

import pickle
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from reelseek.core.arrays import Array
from reelseek.store import hdf5
from reelseek.store.exchange.record import Record

_ID_NAMES = ("id", "ids", "video_id", "video_ids", "names", "videos")
_VECTOR_NAMES = ("data", "embedding", "embeddings", "feat", "feats", "feature", "features", "vector", "vectors")


def read_files(source: Path) -> Iterator[Record]:
    """A .npy or .pt file for each video."""
    root = source if source.is_dir() else source.parent
    for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
        name, load = path.relative_to(root), _LOADERS.get(path.suffix.lower())
        if load and not any(part.startswith(".") for part in name.parts):
            try:
                yield Record(name.with_suffix("").as_posix(), load(path))
            except (ValueError, EOFError) as error:
                raise ValueError(f"'{name}': {error}") from error


def _load_tensor(path: Path) -> Array:
    import torch

    try:
        return torch.load(path, "cpu", weights_only=True).detach().float().numpy()
    except (pickle.UnpicklingError, RuntimeError, AttributeError, KeyError, IndexError) as error:
        raise ValueError("it does not hold just one tensor") from error


_LOADERS: dict[str, Callable[[Path], Array]] = {".npy": partial(np.load, allow_pickle=False), ".pt": _load_tensor}


def read_npz(path: Path) -> Iterator[Record]:
    with np.load(path, allow_pickle=False) as archive:

        def array(name: str) -> Array:
            try:
                return archive[name]
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                raise ValueError(f"'{name}' holds Python objects. Save ids as np.array(ids, dtype=str)") from error

        yield from _records(archive.files, array)


def read_hdf5(path: Path) -> Iterator[Record]:
    with hdf5.foreign_datasets(path) as (names, dataset):
        yield from _records(names, dataset)


def _records(names: Sequence[str], array: Callable[[str], Any]) -> Iterator[Record]:
    """An array for each video, alone in a group or not; or else one array of ids and one with a row for each."""
    id_names = [name for name in names if name.lower() in _ID_NAMES]
    if len(id_names) == 1 and len(names) == 2:
        ids, rows = (array(name) for name in sorted(names, key=lambda name: name not in id_names))
        if ids.ndim != 1 or rows.ndim < 2 or len(ids) != len(rows):
            raise ValueError(f"ids shaped {ids.shape} do not fit vectors shaped {rows.shape}")
        for number, name in enumerate(ids[()].tolist()):
            yield Record(name.decode() if isinstance(name, bytes) else str(name), np.asarray(rows[number]))
        return
    in_groups = any(all(name.lower().endswith(f"/{leaf}") for name in names) for leaf in _VECTOR_NAMES)
    for name in names:
        yield Record(name.rpartition("/")[0] if in_groups else name, np.asarray(array(name)))


def safe_name(video_id: str) -> str:
    """Imported ids are arbitrary text, and must not lead out of the folder or archive."""
    parts = video_id.replace("\\", "/").split("/")
    return "/".join(part if part.strip(".") else f"_{part}" for part in parts)


def write_npy(folder: Path, records: Iterable[Record]) -> None:
    for record in records:
        path = folder / f"{safe_name(record.video_id)}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            np.save(file, record.vectors.astype(np.float32))


def write_npz(path: Path, records: Iterable[Record]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for record in records:
            with archive.open(f"{safe_name(record.video_id)}.npy", "w", force_zip64=True) as file:
                np.save(file, record.vectors.astype(np.float32))


def write_hdf5(path: Path, records: Iterable[Record]) -> None:
    hdf5.write_datasets(path, ((safe_name(r.video_id), r.vectors.astype(np.float32)) for r in records))
