"""An index's files. Each is named by its checksum and read whole, so any of them may be deleted beside a search."""

import re
from pathlib import Path

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.derived import is_sound, write_derived
from reelseek.index.codes import Codes
from reelseek.index.library import faiss
from reelseek.index.projection import Projection
from reelseek.index.truth import Truth

INDEX_FILE = re.compile(r"[0-9a-f]{16}\.(codes|rows|dead|layer|faiss|projection|truth)")
"""The last four are former kinds, which are only ever deleted."""


def write_array(folder: Path, kind: str, array: Array) -> str:
    return write_derived(folder, kind, lambda path: path.write_bytes(array.tobytes())).name


def read_array(path: Path, dtype: np.dtype | str) -> Array | None:
    """``None`` if the file is damaged or gone, as with ``read_codes``."""
    try:
        return np.fromfile(path, dtype) if is_sound(path) else None
    except OSError:
        return None


def write_codes(folder: Path, codes: Codes) -> str:
    def write(path: Path) -> None:
        with path.open("wb") as file:
            np.save(file, [codes.projection is not None, codes.truth is not None])
            for part in filter(None, (codes.projection, codes.truth)):
                for array in vars(part).values():
                    np.save(file, array)
            faiss.write_index(codes.index, faiss.PyCallbackIOWriter(file.write))

    return write_derived(folder, "codes", write).name


def read_codes(path: Path) -> Codes | None:
    if not is_sound(path):
        return None
    try:
        with path.open("rb") as file:
            has_projection, has_truth = np.load(file)
            projection = Projection(np.load(file), np.load(file), np.load(file)) if has_projection else None
            truth = Truth(np.load(file), np.load(file), np.load(file)) if has_truth else None
            # Through a callback, since FAISS cannot open every path on Windows.
            return Codes(faiss.read_index(faiss.PyCallbackIOReader(file.read)), projection, truth)
    except (OSError, RuntimeError, ValueError, EOFError):
        return None
