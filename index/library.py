"""FAISS, set up to share a process with torch. Import it only through here."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# On macOS both wheels bring an OpenMP runtime. The second to start aborts unless this is set, and then crashes
# if it runs more than one thread.
_ONE_THREAD = sys.platform == "darwin"
if _ONE_THREAD:
    os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")

import faiss  # noqa: E402

__all__ = ["at_most_threads", "faiss"]


@contextmanager
def at_most_threads(count: int = 1 << 16) -> Iterator[None]:
    """Every call that computes goes inside this, because OpenMP keeps its setting for each thread apart."""
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1 if _ONE_THREAD else min(count, before))
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)
