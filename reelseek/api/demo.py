"""The demo's footage: slow pans over real photographs."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from reelseek.core.arrays import Array
from reelseek.extract.media.writing import write_video
from reelseek.extract.photographs import photograph

# Files are numbered, so that only their pictures can answer the queries.
_PHOTOGRAPHS = (
    "chelsea.png",
    "rocket.jpg",
    "coffee.png",
    "astronaut.png",
    "motorcycle_left.png",
    "hubble_deep_field.jpg",
)
QUERIES = {
    "a cat looks at the camera": "clip1.mp4",
    "a rocket on its launch pad": "clip2.mp4",
    "a cup of coffee": "clip3.mp4",
    "an astronaut in an orange suit": "clip4.mp4",
    "a red motorcycle in a garage": "clip5.mp4",
    "galaxies in deep space": "clip6.mp4",
}
FPS = 12


def pan(file: str, seconds: float, size: tuple[int, int] = (400, 300), fps: int = FPS) -> Iterator[Array]:
    image = photograph(file)
    scale = 0.9 * min(image.width / size[0], image.height / size[1])
    width, height = size[0] * scale, size[1] * scale
    for progress in np.linspace(0, 1, round(seconds * fps)):
        left, top = (image.width - width) * progress, (image.height - height) * progress / 4
        yield np.asarray(image.resize(size, box=(left, top, min(left + width, image.width), top + height)))


def make_clips(folder: Path) -> None:
    for file, name in zip(_PHOTOGRAPHS, QUERIES.values(), strict=True):
        if not (folder / name).exists():
            write_video(folder / name, pan(file, 4), FPS)
