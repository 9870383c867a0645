"""A learnt procedure's file: arrays in safetensors, with its record as JSON in their header."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError, first_line, unknown
from reelseek.core.files import checked_name, hash64, write_bytes
from reelseek.store.store import Store, check_format

_FORMAT = 1


def procedure_names(store: Store) -> list[str]:
    return sorted(path.stem for path in store.root.glob("procedures/*.safetensors"))


def procedure_file(store: Store, name: str) -> Path:
    return store.root / "procedures" / f"{checked_name('procedure', name)}.safetensors"


def _checksum(record: str, arrays: Mapping[str, Array]) -> str:
    return str(hash64(record.encode() + b"".join(arrays[key].tobytes() for key in sorted(arrays))))


def write_procedure(store: Store, name: str, record: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    text, packed = json.dumps(record), {key: np.ascontiguousarray(array) for key, array in arrays.items()}
    header = {"format": str(_FORMAT), "record": text, "checksum": _checksum(text, packed)}
    write_bytes(procedure_file(store, name), safetensors.numpy.save(packed, header))


def read_procedure(store: Store, name: str) -> tuple[dict[str, Any], dict[str, Array]]:
    if name not in procedure_names(store):
        raise unknown("procedure", name, procedure_names(store), where=f"the store '{store.root.name}'")
    path = procedure_file(store, name)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header, arrays = file.metadata(), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        check_format(path, int(header["format"]))
        if header["checksum"] != _checksum(header["record"], arrays):
            raise ValueError("its checksum does not match")
        return json.loads(header["record"]), arrays
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ReelseekError(f"'{path}' is damaged: {first_line(error)}. Learn it again with --overwrite.") from error
