"""All use of h5py: arrays to HDF5 bytes and back."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow

from reelseek.core.arrays import Array


def serialise(arrays: Mapping[str, Array], attributes: Mapping[str, str | int]) -> memoryview:
    """An HDF5 file in memory, so that a full disk is met by one plain write and not inside HDF5."""
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.attrs.update(attributes)
        for name, array in arrays.items():
            file.create_dataset(name, data=array, track_times=False)
    return buffer.getbuffer()


def map_arrays(path: Path) -> dict[str, Array]:
    """Memory-map every dataset of a file that ``serialise`` made. The arrays outlive the file's deletion."""
    # Arrow's mapping, unlike Python's, holds no file descriptor, and a store may have thousands of shards.
    with pyarrow.memory_map(str(path)) as mapping:
        content = mapping.read_buffer()
    with _reading(path) as file:
        return {
            name: np.frombuffer(content, data.dtype, data.size, data.id.get_offset() or 0).reshape(data.shape)
            for name, data in file.items()
        }


@contextmanager
def _reading(path: Path) -> Iterator[Any]:
    """Given a file object, HDF5 takes no lock, which could clash with a user's own handle or be missing on NFS."""
    with path.open("rb") as raw, h5py.File(raw, "r") as file:
        yield file


@contextmanager
def foreign_datasets(path: Path) -> Iterator[tuple[list[str], Callable[[str], Any]]]:
    """Every name that leads to a dataset in someone else's HDF5 file, and a way to open one unread."""
    with _reading(path) as file:
        links: dict[str, Any] = {}
        file.visititems_links(links.__setitem__)

        def is_dataset(name: str) -> bool:
            item = None if isinstance(links[name], h5py.ExternalLink) else file.get(name)
            if item is None or (isinstance(item, h5py.Dataset) and (item.is_virtual or item.external)):
                raise OSError(f"'{name}' points outside the file")
            return isinstance(item, h5py.Dataset)

        yield list(filter(is_dataset, links)), file.__getitem__


def write_datasets(path: Path, arrays: Iterable[tuple[str, Array]]) -> None:
    with h5py.File(path, "w") as file:
        for name, array in arrays:
            file.create_dataset(name, data=array)
