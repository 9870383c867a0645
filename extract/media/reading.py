"""One decode of a video that feeds every encoder."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.places import File
from reelseek.extract.file_kinds import is_animation
from reelseek.extract.frame_folders import is_image
from reelseek.extract.media.images import Animation, ImageSequence
from reelseek.extract.media.picture import fit
from reelseek.extract.media.video_file import VideoFile
from reelseek.extract.sampling import Framing, Sampling, choose

Source = VideoFile | ImageSequence | Animation


@dataclass(frozen=True)
class Request:
    """What one feature wants of a video. Rows before ``first_row`` are already encoded."""

    framing: Framing
    sampling: Sampling
    first_row: int = 0


def open_source(
    path: File,
    folder_fps: float = Sampling.folder_fps,
    *,
    threads: int = 1,
    gpu: str | None = None,
    tick: Callable[[], None] = lambda: None,
) -> Source:
    """A video's frames: those of its main camera, if it has several."""
    if is_animation(str(path)):
        return Animation(path, tick)
    if path.is_dir() or is_image(path.name):
        return ImageSequence(path, folder_fps)
    return VideoFile(path, threads=threads, gpu=gpu, tick=tick)


def cameras_of(source: Source) -> list[tuple[Source, float]]:
    """A source and its file's other cameras, each with the seconds by which it starts after the first."""
    if not isinstance(source, VideoFile):
        return [(source, 0.0)]
    return [(camera, max(camera.start_seconds - source.start_seconds, 0)) for camera in (source, *source.others())]


def read_cameras(
    cameras: Sequence[tuple[Source, float]], requests: Mapping[str, Request], *, scale_early: bool = True
) -> Iterator[tuple[str, float, Array]]:
    """``read_rows`` for one camera after another. ``first_row`` counts across them."""
    for source, delay_seconds in cameras:
        for name, seconds, pixels in read_rows(source, requests, scale_early=scale_early):
            yield name, seconds + delay_seconds, pixels
        if source is not cameras[-1][0]:
            requests = {name: _after(request, source) for name, request in requests.items()}


def _after(request: Request, source: Source) -> Request:
    rows = len(choose(source.timeline, request.sampling, request.framing)[0])
    return replace(request, first_row=max(request.first_row - rows, 0))


def read_rows(
    source: Source, requests: Mapping[str, Request], *, scale_early: bool = True
) -> Iterator[tuple[str, float, Array]]:
    """Yield each row's feature name, time and pixels. Only pictures that a clip still needs are held."""
    rows, times, needed = {}, {}, {}
    for name, request in requests.items():
        frames, seconds = choose(source.timeline, request.sampling, request.framing)
        rows[name], times[name] = frames[request.first_row :], seconds[request.first_row :]
        needed[name] = set(rows[name].ravel().tolist())
    numbers = np.array(sorted(set().union(*needed.values())), int)
    held: dict[str, dict[int, Array]] = {name: {} for name in requests}
    sent = dict.fromkeys(requests, 0)
    for number, picture in source.pictures(numbers) if len(numbers) else ():
        fitted: dict[Framing, Array] = {}
        for name, request in requests.items():
            if number not in needed[name]:
                continue
            framing = request.framing
            if framing not in fitted:
                fitted[framing] = fit(picture, framing, scale_early=scale_early)
            held[name][number] = fitted[framing]
            while sent[name] < len(rows[name]) and rows[name][sent[name], -1] <= number:
                pictures = [held[name][frame] for frame in rows[name][sent[name]].tolist()]
                pixels = np.stack(pictures) if framing.clip_frames else np.ascontiguousarray(pictures[0])
                yield name, float(times[name][sent[name]]), pixels
                sent[name] += 1
            earliest = rows[name][sent[name] :, 0][:1].min(initial=number + 1)
            held[name] = {frame: pixels for frame, pixels in held[name].items() if frame >= earliest}
