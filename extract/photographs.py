"""Real photographs that ship with scikit-image: the demo's footage, and the samples that calibrate int8."""

import io
from importlib.resources import files

import numpy as np
from PIL import Image

from reelseek.core.arrays import Array

_CALIBRATION_FILES = (
    *("astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "motorcycle_left.png", "camera.png"),
    *("astronaut.png", "page.png", "logo.png", "hubble_deep_field.jpg", "color.png", "horse.png"),
    *("coins.png", "grass.png", "clock_motion.png", "text.png"),
)


def photograph(file: str) -> Image.Image:
    with Image.open(io.BytesIO((files("skimage") / "data" / file).read_bytes())) as image:
        return image.convert("RGB")


def sample_pictures(count: int, height: int, width: int) -> Array:
    """Seeded crops, some of them compressed, letterboxed or dark as video is, then a black and a white frame."""
    random = np.random.default_rng(0)
    pictures = np.zeros((count + 2, height, width, 3), np.uint8)
    pictures[-1] = 255
    for number in range(count):
        image = photograph(_CALIBRATION_FILES[number % len(_CALIBRATION_FILES)])
        side = int(min(image.size) * random.uniform(0.3, 1))
        left, top = (int(random.integers(length - side + 1)) for length in image.size)
        image = image.resize((width, height), box=(left, top, left + side, top + side))
        if number % 3 == 0:
            image.save(compressed := io.BytesIO(), "jpeg", quality=20)
            image = Image.open(compressed)
        bar = height // 8 if number % 5 == 4 else 0
        pictures[number, bar : height - bar] = np.asarray(image)[bar : height - bar] // (3 if number % 7 == 6 else 1)
    return pictures
