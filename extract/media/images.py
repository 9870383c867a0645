"""Still images, and folders of them read as videos."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError, first_line
from reelseek.core.names import suffix_of
from reelseek.extract.sampling import Timeline
from reelseek.extract.sources import frame_files


class Still:
    """An image file, turned as its EXIF data says."""

    def __init__(self, path: Path) -> None:
        self._path = path
        if suffix_of(path.name) in ("heic", "heif"):
            import pillow_heif

            pillow_heif.register_heif_opener()
        with Image.open(path) as image:
            self._sideways = image.getexif().get(ExifTags.Base.Orientation, 1) > 4
            self.size: tuple[int, int] = (image.height, image.width) if self._sideways else image.size

    def image(self, size: tuple[int, int]) -> Image.Image:
        with Image.open(self._path) as image:
            image.draft("RGB", (size[1], size[0]) if self._sideways else size)
            upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I;16"):
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        return upright.convert("RGB")


class ImageSequence:
    """A folder of numbered frames, or a single image, with the interface of a ``VideoFile``."""

    def __init__(self, path: Path, fps: float) -> None:
        self._files = frame_files(path) if path.is_dir() else [path]
        if not self._files:
            raise ReelseekError("the folder holds no frames")
        self.timeline = Timeline(np.arange(len(self._files)) / fps, len(self._files) / fps, np.empty(0, int))
        self.damage = ""

    def pictures(self, numbers: Array) -> Iterator[tuple[int, Still]]:
        for number in numbers.tolist():
            try:
                still = Still(self._files[number])
            except (OSError, Image.DecompressionBombError) as error:
                raise ReelseekError(f"cannot read {self._files[number].name}: {first_line(error)}") from error
            yield number, still
