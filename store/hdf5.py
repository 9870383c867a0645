"""All use of h5py: arrays to HDF5 bytes and back."""

import io
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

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
    with h5py.File(path, "r", locking=False) as file:
        return {
            name: np.frombuffer(content, data.dtype, data.size, data.id.get_offset() or 0).reshape(data.shape)
            for name, data in file.items()
        }


def foreign_datasets(path: Path) -> Iterator[tuple[str, Array]]:
    """Every dataset of someone else's HDF5 file, by its full name."""
    with h5py.File(path, "r", locking=False) as file:
        names: list[str] = []
        file.visit(names.append)
        for name in names:
            if isinstance(data := file[name], h5py.Dataset):
                if data.is_virtual or data.external:
                    raise OSError(f"dataset '{name}' points into other files, which would read as zeros if lost")
                yield name, np.asarray(data[()])


def write_datasets(path: Path, arrays: Iterable[tuple[str, Array]]) -> None:
    with h5py.File(path, "w") as file:
        for name, array in arrays:
            file.create_dataset(name, data=array)
