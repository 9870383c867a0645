"""Formats that hold an array per video: a folder of .npy files, .npz, and HDF5."""

import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from reelseek.store import hdf5
from reelseek.store.exchange.record import Record


def read_npy(source: Path) -> Iterator[Record]:
    root = source if source.is_dir() else source.parent
    for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
        name = path.relative_to(root)
        if path.suffix.lower() == ".npy" and not any(part.startswith(".") for part in name.parts):
            try:
                yield Record(name.with_suffix("").as_posix(), np.load(path, allow_pickle=False))
            except (ValueError, EOFError) as error:
                raise ValueError(f"'{name}': {error}") from error


def read_npz(path: Path) -> Iterator[Record]:
    with np.load(path, allow_pickle=False) as archive:
        yield from (Record(name, archive[name]) for name in archive.files)


def read_hdf5(path: Path) -> Iterator[Record]:
    return (Record(name, array) for name, array in hdf5.foreign_datasets(path))


def _safe_name(video_id: str) -> str:
    """Imported ids are arbitrary text, and must not lead out of the folder or archive."""
    parts = video_id.replace("\\", "/").split("/")
    return "/".join(part if part.strip(".") else f"_{part}" for part in parts)


def write_npy(folder: Path, records: Iterable[Record]) -> None:
    for record in records:
        path = folder / f"{_safe_name(record.video_id)}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            np.save(file, record.vectors.astype(np.float32))


def write_npz(path: Path, records: Iterable[Record]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for record in records:
            with archive.open(f"{_safe_name(record.video_id)}.npy", "w", force_zip64=True) as file:
                np.save(file, record.vectors.astype(np.float32))


def write_hdf5(path: Path, records: Iterable[Record]) -> None:
    hdf5.write_datasets(path, ((_safe_name(r.video_id), r.vectors.astype(np.float32)) for r in records))
