"""A trained model's folder: its record as JSON, its weights, and its checkpoints while it trains."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from reelseek.core.errors import ReelseekError, unknown
from reelseek.core.files import read_json, write_json
from reelseek.store.feature import Identity, TextIdentity
from reelseek.store.shard import FORMAT_VERSION
from reelseek.store.store import Store, check_format, check_same_identity


def write_record(store: Store, name: str, record: Mapping[str, Any]) -> None:
    write_json(store.model_folder(name) / "model.json", {"format": FORMAT_VERSION, **record})


def read_record(store: Store, name: str, kind: str | None = None) -> dict[str, Any]:
    """A model's JSON. With ``kind``, it must be of that kind, and the store must hold the features it learnt on."""
    if name not in store.model_names():
        raise unknown("model", name, store.model_names(), where=f"the store '{store.root.name}'")
    path = store.model_folder(name) / "model.json"
    record = read_json(path)
    check_format(path, record.get("format"))
    if kind is not None:
        if record["kind"] != kind:
            advice = f" Extract it with --features {name}." if record["kind"] == "encoder" else ""
            raise ReelseekError(f"Model '{name}' is for {_PURPOSES[record['kind']]}, not {_PURPOSES[kind]}.{advice}")
        for feature, identity in record["features"].items():
            trained_on = Identity(**identity) if identity["dim"] else TextIdentity(**identity)
            check_same_identity(feature, store.identity(feature), trained_on)
    return record


_PURPOSES = {"retrieval": "search", "verification": "verification", "encoder": "extraction"}


def weights_file(store: Store, name: str, file: str) -> Path:
    """Only the last part of ``file`` counts, so a record cannot point out of its folder."""
    return store.model_folder(name) / Path(file).name


def checkpoint_file(store: Store, name: str, settings: str) -> Path:
    return store.model_folder(name) / "checkpoints" / f"{settings}.pt"


def training_frames_folder(store: Store, name: str) -> Path:
    """Beside the checkpoints, with which it is cleared."""
    return store.model_folder(name) / "checkpoints" / "frames"


def scratch_model(store: Store) -> "TemporaryDirectory[str]":
    """A folder whose name may be used for a model that is not kept."""
    return TemporaryDirectory(prefix="curve-", dir=store.root / "models")
