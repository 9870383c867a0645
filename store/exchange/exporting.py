"""Writing a feature in other tools' formats."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError, unknown
from reelseek.core.files import atomic, refuse_to_replace
from reelseek.store.exchange import bigfile, named_arrays, parquet
from reelseek.store.exchange.importing import Transferred
from reelseek.store.exchange.record import Record
from reelseek.store.feature import Feature
from reelseek.store.shard import DamagedShardError
from reelseek.store.store import Store

_FORMATS = {".parquet": "parquet", ".npz": "npz", ".h5": "hdf5", ".hdf5": "hdf5", "": "npy"}


def feature_to_export(store: Store, name: str | None) -> Feature:
    """The one named, else the only one, else ``clip``."""
    names = [name] if name else store.feature_names()
    if len(names) != 1 and "clip" not in names:
        raise ReelseekError(f"Say which --feature to export. The store has: {', '.join(names) or 'none'}.")
    return store.feature("clip" if "clip" in names else names[0])


def export_vectors(
    feature: Feature, target: Path, *, per_frame: bool, format: str | None, overwrite: bool = False
) -> Transferred:
    """Write the videos in order of id. Without ``format``, the target's extension decides."""
    format = format or _FORMATS.get(target.suffix.lower(), target.suffix)
    if format not in (formats := {*_FORMATS.values(), "bigfile"}):
        raise unknown("export format", format, {*formats, "srt", "vtt"})
    positions = in_order_of_id(feature, feature.usable)
    counts = feature.frame_counts(positions)
    if per_frame and not counts.all():
        raise ReelseekError(f"Feature '{feature.name}' has videos without per-frame rows. Leave out --per-frame.")

    def records() -> Iterator[Record]:
        for entry in map(feature.entry, positions.tolist()):
            vectors, seconds = (entry.frames, entry.seconds) if per_frame else (entry.pooled, None)
            yield Record(entry.video.id, vectors, seconds, entry.video.path, entry)

    if format == "npy":
        with new_folder(target) as folder:
            named_arrays.write_npy(folder, records())
    elif format == "bigfile":
        with new_folder(target) as folder:
            bigfile.write(folder, records(), per_frame=per_frame)
    else:
        refuse_to_replace(target, overwrite=overwrite)
        with atomic(target) as aside:
            if format == "parquet":
                parquet.write(aside, records(), feature.identity, per_frame=per_frame)
            else:
                (named_arrays.write_npz if format == "npz" else named_arrays.write_hdf5)(aside, records())
    return Transferred(len(positions), int(counts.sum()) if per_frame else 0, feature.name)


def in_order_of_id(feature: Feature, positions: Array) -> Array:
    """Refuses rows of a damaged shard, since another file's checksum would hide the damage for good."""
    for number in np.unique(feature.places(positions)[0]).tolist():
        if not feature.shards[number].is_intact:
            raise DamagedShardError(feature.shards[number].path)
    return positions[np.argsort(feature.column("id", positions))]


@contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """Yield a folder to fill, which becomes ``target`` once the block ends."""
    if target.is_file() or any(target.glob("*")):
        raise ReelseekError(f"'{target}' already holds something. Export to a new or empty folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=target.parent, prefix="."))
    try:
        aside = scratch / "export"
        aside.mkdir()
        yield aside
        aside.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(target)) from error
    finally:
        shutil.rmtree(scratch)
