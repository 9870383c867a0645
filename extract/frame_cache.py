"""Frames decoded once for training that reads pixels, and kept on disk so that memory stays flat."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError, first_line
from reelseek.core.files import atomic, digest
from reelseek.core.hardware import core_count
from reelseek.core.places import file_at
from reelseek.core.progress import task
from reelseek.extract.media.reading import Request, open_source, read_rows
from reelseek.extract.sampling import Framing, Sampling
from reelseek.store.feature import Feature


def read_evenly(path: str, framing: Framing, count: int) -> Array:
    """``(count, height, width, 3) uint8``, from the centres of equal parts of a video."""
    try:
        request = Request(framing, Sampling(frames=count, exact=True))
        frames = [pixels for _, _, pixels in read_rows(open_source(file_at(path)), {"": request})]
    except (ReelseekError, OSError) as error:
        raise ReelseekError(f"Cannot read '{path}': {first_line(error)}.") from error
    return np.stack(frames + frames[-1:] * (count - len(frames)))


def files_of(feature: Feature, positions: Array) -> list[str]:
    paths = feature.paths(positions)
    if "" in paths:
        raise ReelseekError(
            f"This needs the video files, but '{feature.ids(positions)[paths.index('')]}' was imported without one."
        )
    return paths


class FrameCache:
    """``cache[n]`` is the frames of the n-th of some stored videos."""

    def __init__(self, folder: Path, feature: Feature, positions: Array, framing: Framing, count: int) -> None:
        paths, stamps = files_of(feature, positions), feature.column("mtime_ns", positions).tolist()
        self._files = [
            folder / f"{digest([*video, asdict(framing), count])}.npy" for video in zip(paths, stamps, strict=True)
        ]

        def decode(path: str, file: Path) -> None:
            if not file.exists():
                with atomic(file) as aside, aside.open("wb") as output:
                    np.save(output, read_evenly(path, framing, count))

        with ThreadPoolExecutor(core_count()) as pool, task("Decoding", len(paths), "videos") as advance:
            for _ in pool.map(decode, paths, self._files):
                advance(1, "")

    def __getitem__(self, video: int) -> Array:
        return np.load(self._files[video], mmap_mode="r")
