"""A file's bytes, mapped read-only for as long as any array refers to them."""

import ctypes
import mmap
import os
import weakref
from functools import cache
from pathlib import Path

from reelseek.core.arrays import Array

MOST_MAPPED = 40_000
"""Linux gives a process 65,530 mappings, and libraries and large arrays need theirs."""

_MAP_FAILED = ctypes.c_void_p(-1).value
_addresses: set[int] = set()


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_void_p
    libc.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64
    libc.madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    libc.munmap.argtypes = ctypes.c_void_p, ctypes.c_size_t
    return libc


def may_stay_mapped() -> bool:
    return len(_addresses) <= MOST_MAPPED


def may_outgrow_memory(size: int) -> bool:
    """Whether so many bytes of mapped files are likely to be partly on disk only."""
    return os.name == "posix" and 4 * size > os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE


def prefetch(rows: Array, starts: Array, stops: Array) -> None:
    """Have the disk fetch these runs of a mapped array at once. Faults would take turns, and read far more."""
    address, step = rows.ctypes.data, rows.strides[0]
    for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
        first_page = (address + start * step) // mmap.PAGESIZE * mmap.PAGESIZE
        _libc().madvise(first_page, address + stop * step - first_page, mmap.MADV_WILLNEED)


def _unmap(address: int, size: int) -> None:
    _addresses.discard(address)
    _libc().munmap(address, size)


def map_file(path: Path) -> memoryview:
    with path.open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if not size:
            return memoryview(b"")
        if os.name != "posix":
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        # Before 3.13, Python's own mapping holds a file descriptor, and a store may have more shards than the limit.
        address = _libc().mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
    if address == _MAP_FAILED:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(path))
    # ctypes makes a class for each length of array, so one length serves all files, and is cut to size.
    content = (ctypes.c_char * (1 << 46)).from_address(address)
    _addresses.add(address)
    weakref.finalize(content, _unmap, address, size).atexit = False
    return memoryview(content).cast("B")[:size].toreadonly()
