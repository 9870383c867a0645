"""All use of h5py: arrays to HDF5 bytes and back."""

import io
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from reelseek.core.arrays import Array

_LAYOUT_BYTES = 1024
_LAYOUT_OPENING = b'{"layout":'

Layout = dict[str, tuple[int, Any, tuple[int, ...]]]
"""Each dataset's offset in the file, NumPy type and shape."""


def serialise(arrays: Mapping[str, Array], attributes: Mapping[str, str | int]) -> memoryview:
    """An HDF5 file in memory, so that a full disk is met by one plain write and not inside HDF5.

    Its user block, which HDF5 ignores, holds the layout as JSON. Reading it then needs no h5py, which is slow to
    import and to open each file.
    """
    import h5py

    buffer = io.BytesIO()
    with h5py.File(buffer, "w", userblock_size=_LAYOUT_BYTES, alignment_interval=16) as file:
        file.attrs.update(attributes)
        for name, array in arrays.items():
            file.create_dataset(name, data=array, track_times=False)
        layout = _layout_of(file)
    content = buffer.getbuffer()
    content[:_LAYOUT_BYTES] = json.dumps({"layout": layout}, separators=(",", ":")).encode().ljust(_LAYOUT_BYTES)
    return content


def _layout_of(file: Any) -> Layout:
    def plain(dtype: Any) -> Any:
        return [(name, dtype[name].str) for name in dtype.names] if dtype.names else dtype.str

    return {name: (data.id.get_offset() or 0, plain(data.dtype), data.shape) for name, data in file.items()}


def has_layout(content: memoryview) -> bool:
    """The first release wrote no user block."""
    return content[: len(_LAYOUT_OPENING)] == _LAYOUT_OPENING


def arrays_in(content: memoryview, path: Path) -> dict[str, Array]:
    """Every dataset of a file that ``serialise`` made, as a view of its ``content``."""
    if has_layout(content):
        layout = json.loads(bytes(content[:_LAYOUT_BYTES]))["layout"]
    else:
        with _reading(path) as file:
            layout = _layout_of(file)
    arrays = {}
    for name, (offset, kind, shape) in layout.items():
        dtype = np.dtype(kind if isinstance(kind, str) else list(map(tuple, kind)))
        # Unlike the ndarray constructor, frombuffer refuses a type that holds pointers.
        arrays[name] = np.frombuffer(content, dtype, math.prod(shape), offset).reshape(shape)
    return arrays


@contextmanager
def _reading(path: Path) -> Iterator[Any]:
    """Given a file object, HDF5 takes no lock, which could clash with a user's own handle or be missing on NFS."""
    import h5py

    with path.open("rb") as raw, h5py.File(raw, "r") as file:
        yield file


@contextmanager
def foreign_datasets(path: Path) -> Iterator[tuple[list[str], Callable[[str], Any]]]:
    """Every name that leads to a dataset in someone else's HDF5 file, and a way to open one unread."""
    import h5py

    with _reading(path) as file:
        links: dict[str, Any] = {}
        file.visititems_links(links.__setitem__)

        def is_dataset(name: str) -> bool:
            item = None if isinstance(links[name], h5py.ExternalLink) else file.get(name)
            if item is None or (isinstance(item, h5py.Dataset) and (item.is_virtual or item.external)):
                raise OSError(f"'{name}' points outside the file")
            return isinstance(item, h5py.Dataset)

        yield list(filter(is_dataset, links)), file.__getitem__


class _DeferringFile(io.FileIO):
    """Keeps a failed write from HDF5, which would crash the process on closing the file."""

    failure: OSError | None = None

    def write(self, content: Any) -> int:
        left = memoryview(content).cast("B")
        size = len(left)
        try:
            while left and not self.failure:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0


def write_datasets(path: Path, arrays: Iterable[tuple[str, Array]]) -> None:
    import h5py

    with _DeferringFile(path, "w+") as raw:
        try:
            with h5py.File(raw, "w") as file:
                for name, array in arrays:
                    if raw.failure:
                        break
                    file.create_dataset(name, data=array)
        finally:
            if raw.failure:
                raise raw.failure
