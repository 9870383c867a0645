"""Still images, and animations and folders of images read as videos."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError, first_line
from reelseek.core.names import suffix_of
from reelseek.core.places import File, is_folder
from reelseek.extract.frame_folders import FILM_SUFFIXES, frame_files
from reelseek.extract.media.colour import on_background, to_rgb
from reelseek.extract.media.containers import camera_streams, check_length, open_container
from reelseek.extract.sampling import Timeline

_UNREADABLE = (OSError, EOFError, SyntaxError, ValueError, av.FFmpegError, Image.DecompressionBombError)
# Browsers show a frame of 10 ms or less for 100.
_SHORTEST_MILLISECONDS, _USUAL_MILLISECONDS = 10, 100


def as_shown(image: Image.Image) -> Image.Image:
    """Upright 8-bit RGB, with a background behind what is transparent."""
    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I;16"):
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    return on_background(upright)


@contextmanager
def _opened(path: File) -> Iterator[Image.Image]:
    with path.open("rb") as file:
        try:
            image = Image.open(file)
        except UnidentifiedImageError as error:
            raise UnidentifiedImageError(f"cannot identify image file '{path}'") from error
        with image:
            yield image


class Still:
    """An image file, which is decoded no larger than it is needed."""

    def __init__(self, path: File) -> None:
        self._path = path
        if suffix_of(path.name) in ("heic", "heif"):
            import pillow_heif

            pillow_heif.register_heif_opener()
        with _opened(path) as image:
            self._sideways = image.getexif().get(ExifTags.Base.Orientation, 1) > 4
            self.size: tuple[int, int] = (image.height, image.width) if self._sideways else image.size

    def image(self, size: tuple[int, int]) -> Image.Image:
        with _opened(self._path) as image:
            image.draft("RGB", (size[1], size[0]) if self._sideways else size)
            return as_shown(image)


@dataclass(frozen=True)
class Decoded:
    """An image that is already as it is shown."""

    shown: Image.Image

    @property
    def size(self) -> tuple[int, int]:
        return self.shown.size

    def image(self, size: tuple[int, int]) -> Image.Image:
        return self.shown


def _film_frame(path: File) -> Decoded:
    with open_container(path) as container:
        frame = next(container.decode(camera_streams(path, container)[0]), None)
    if frame is None:
        raise ReelseekError(f"cannot read {path.name}: it holds no picture")
    if suffix_of(path.name) != "exr":
        return Decoded(Image.fromarray(to_rgb(frame, VideoReformatter(), frame.width, frame.height)))
    # EXR holds linear light.
    light = frame.to_ndarray(format="rgb48le") / np.float32(65535)
    return Decoded(Image.fromarray((255 * light ** (1 / 2.2) + 0.5).astype(np.uint8)))


class ImageSequence:
    """A folder of numbered frames, or a single image, with the interface of a ``VideoFile``."""

    def __init__(self, path: File, fps: float) -> None:
        self._files: Sequence[File] = frame_files(path) if is_folder(path) else [path]
        if not self._files:
            raise ReelseekError("the folder holds no frames")
        self.timeline = Timeline(np.arange(len(self._files)) / fps, len(self._files) / fps, np.empty(0, int))
        self.damage = ""

    def pictures(self, numbers: Array) -> Iterator[tuple[int, Still | Decoded]]:
        for number in numbers.tolist():
            file = self._files[number]
            try:
                picture = _film_frame(file) if suffix_of(file.name) in FILM_SUFFIXES else Still(file)
            except _UNREADABLE as error:
                raise ReelseekError(f"cannot read {file.name}: {first_line(error)}") from error
            yield number, picture


class Animation:
    """An animated WebP, PNG or AVIF, with the interface of a ``VideoFile``."""

    def __init__(self, path: File, tick: Callable[[], None] = lambda: None) -> None:
        self._path, self._tick, self.damage = path, tick, ""
        milliseconds = []
        try:
            for frame in self._frames():
                stated = frame.info.get("duration") or 0
                milliseconds.append(stated if stated > _SHORTEST_MILLISECONDS else _USUAL_MILLISECONDS)
        except _UNREADABLE as error:
            self.damage = f"reading stopped early: {first_line(error)}"
        if not milliseconds:
            raise ReelseekError(self.damage or "the animation holds no frames")
        ends = np.cumsum(milliseconds) / 1000
        check_length(ends[-1])
        self.timeline = Timeline(np.concatenate([[0], ends[:-1]]), float(ends[-1]), np.empty(0, int))

    def _frames(self) -> Iterator[Image.Image]:
        with _opened(self._path) as image:
            # A PNG may open with a picture that only viewers without animation show.
            first = 1 if image.info.get("default_image") else 0
            for number in range(first, getattr(image, "n_frames", 1)):
                self._tick()
                image.seek(number)
                image.load()
                yield image

    def pictures(self, numbers: Array) -> Iterator[tuple[int, Decoded]]:
        wanted = set(numbers.tolist())
        for number, frame in zip(range(max(wanted) + 1), self._frames(), strict=False):
            if number in wanted:
                yield number, Decoded(as_shown(frame))
