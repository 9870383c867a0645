"""Stills of a video. Several cameras stand side by side."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from reelseek.core.places import File
from reelseek.extract.media.footage import Footage, header_of
from reelseek.extract.media.picture import Showable
from reelseek.extract.media.seeking import on_show


def still(footage: Footage, seconds: float, height: int) -> Image.Image:
    """What is on show at a time, at most ``height`` high."""
    return side_by_side(next(on_show(footage, header_of(footage), seconds, 1)), height)


def thumbnail(path: File, seconds: float, height: int, folder_fps: float) -> Image.Image:
    """A ``still`` of a file that the user has named."""
    return still(Footage(path, folder_fps), seconds, height)


def side_by_side(pictures: Sequence[Showable], height: int) -> Image.Image:
    """As high as the first picture, or ``height`` if that is less."""
    height = max(min(height, pictures[0].size[1]), 2)
    sizes = [(max(round(picture.size[0] * height / picture.size[1]), 2), height) for picture in pictures]
    images = [picture.image(size).resize(size) for picture, size in zip(pictures, sizes, strict=True)]
    return images[0] if len(images) == 1 else Image.fromarray(np.hstack([np.asarray(image) for image in images]))
