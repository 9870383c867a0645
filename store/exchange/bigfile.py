"""BigFile, the LAFF authors' format: ``shape.txt``, ``id.txt`` and raw float32 rows in ``feature.bin``."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError
from reelseek.core.tables import read_text
from reelseek.store.exchange.record import Record


def is_bigfile(path: Path) -> bool:
    return (path / "feature.bin").is_file()


def open_bigfile(folder: Path) -> tuple[list[str], Array]:
    """The ids and the memory-mapped ``(ids, dim)`` rows."""
    shape = read_text(folder / "shape.txt").split()
    if len(shape) != 2 or not all(number.isdigit() and int(number) for number in shape):
        raise ReelseekError(f"'{folder / 'shape.txt'}' should hold two numbers: rows and width.")
    count, dim = map(int, shape)
    text = read_text(folder / "id.txt").strip()
    lines = [line.strip() for line in text.split("\n")]
    ids = lines if len(lines) == count else text.split()
    size = (folder / "feature.bin").stat().st_size
    if len(ids) != count or size != 4 * count * dim:
        raise ReelseekError(
            f"'{folder}' should hold {count:,} ids and {4 * count * dim:,} bytes by its shape.txt, "
            f"but holds {len(ids):,} and {size:,}."
        )
    return ids, np.memmap(folder / "feature.bin", "<f4", "r", shape=(count, dim))


def read(folder: Path, *, per_frame: bool) -> Iterator[Record]:
    """Per-frame ids are ``<video id>_<frame number>``."""
    ids, vectors = open_bigfile(folder)
    if not per_frame:
        yield from map(Record, ids, vectors)
        return
    frames: dict[str, list[tuple[int, int]]] = {}
    for row, name in enumerate(ids):
        video_id, _, number = name.rpartition("_")
        if not (video_id and number.isdecimal()):
            raise ReelseekError(f"'{folder}', row {row + 1}: '{name}' is not <video id>_<frame number>.")
        frames.setdefault(video_id, []).append((int(number), row))
    for video_id, numbered in frames.items():
        yield Record(video_id, vectors[[row for _, row in sorted(numbered)]])


def write(folder: Path, records: Iterable[Record], *, per_frame: bool) -> None:
    ids, dim = [], 0
    with (folder / "feature.bin").open("wb") as file:
        for record in records:
            rows = np.atleast_2d(record.vectors)
            ids += [f"{record.video_id}_{n}" for n in range(len(rows))] if per_frame else [record.video_id]
            dim = rows.shape[1]
            file.write(rows.astype("<f4").tobytes())
    (folder / "id.txt").write_text("\n".join(ids), encoding="utf-8")
    (folder / "shape.txt").write_text(f"{len(ids)} {dim}")
