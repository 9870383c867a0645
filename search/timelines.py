"""Hits, one after another, as a timeline for an editing program. It points at the original files."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from opentimelineio import adapters, opentime, schema
from opentimelineio.opentime import RationalTime, TimeRange

from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike, write_bytes
from reelseek.core.names import suffix_of
from reelseek.core.places import is_folder
from reelseek.extract.frame_folders import frame_files
from reelseek.extract.media.clips import frames_of
from reelseek.extract.media.footage import Header, header_of
from reelseek.search.cuts import Chosen, Cut, cuts_of, refuse_existing
from reelseek.store.store import Store

_ADAPTERS = {"otio": "otio_json", "edl": "cmx_3600", "xml": "fcp_xml"}
_MOST_EDL_EVENTS = 999
_FALLBACK_FPS = 30.0


def check_timeline_file(file: PathLike) -> Path:
    """Refuses a name of no known format, or one that is taken."""
    path = Path(file).expanduser()
    if suffix_of(path.name) not in _ADAPTERS:
        raise ReelseekError(f"A timeline's name ends in .otio, .edl or .xml (Final Cut), unlike '{path.name}'.")
    refuse_existing([path])
    return path


def write_timeline(store: Store, hits: Iterable[Chosen], file: PathLike, *, pad: float = 0) -> Path:
    """The format goes by the file's extension."""
    path = check_timeline_file(file)
    write_bytes(path, timeline_text(cuts_of(store, hits, pad), path.stem, suffix_of(path.name)).encode())
    return path


def timeline_text(cuts: Sequence[Cut], name: str, kind: str) -> str:
    if kind == "edl" and len(cuts) > _MOST_EDL_EVENTS:
        raise ReelseekError(f"An EDL holds at most {_MOST_EDL_EVENTS} hits. Ask for fewer, or for .otio or .xml.")
    headers = {footage: header_of(footage) for footage in {cut.footage for cut in cuts}}
    standard = Counter(fps for cut in cuts if (fps := _timecode_fps(headers[cut.footage])))
    timeline_fps = max(standard, key=standard.__getitem__, default=_FALLBACK_FPS)
    pictures, sound = schema.Track("Pictures"), schema.Track("Sound", kind=schema.TrackKind.Audio)
    for cut in cuts:
        header = headers[cut.footage]
        # An EDL has one rate, and Final Cut's XML only those that a timecode can have.
        fps = {"otio": float(header.fps), "xml": _timecode_fps(header) or timeline_fps, "edl": timeline_fps}[kind]
        pictures.append(_clip(cut, header, fps, pictures.name))
        silence = schema.Gap(duration=pictures[-1].duration())
        sound.append(_clip(cut, header, fps, sound.name) if header.has_sound else silence)
    timeline = schema.Timeline(_printable(name), [pictures, sound], RationalTime(0, timeline_fps))
    return adapters.write_to_string(timeline, _ADAPTERS[kind])


def _timecode_fps(header: Header) -> float | None:
    """The standard rate that a file has, if any. Headers round 24000/1001 in several ways."""
    nearest = RationalTime.nearest_smpte_timecode_rate(float(header.fps))
    return nearest if math.isclose(nearest, header.fps, rel_tol=2e-4) else None


def _first_frame(header: Header, fps: float) -> int:
    """Editing programs count a file's frames from its camera's timecode."""
    own_fps = _timecode_fps(header)
    if header.timecode and own_fps:
        with contextlib.suppress(ValueError):
            return round(opentime.from_timecode(header.timecode, own_fps).value_rescaled_to(fps))
    return 0


def _clip(cut: Cut, header: Header, fps: float, track: str) -> Any:
    def timed(start: float, end: float) -> Any:
        frames = frames_of(start, end, fps)
        return TimeRange(RationalTime(_first_frame(header, fps) + frames.start, fps), RationalTime(len(frames), fps))

    path = cut.footage.path
    # Editing programs open a sequence of images by its first.
    url = (frame_files(path)[0] if is_folder(path) else path).absolute().as_uri()
    return schema.Clip(
        _printable(path.name),
        schema.ExternalReference(url, timed(0, cut.footage.duration_seconds)),
        timed(cut.start_seconds, cut.end_seconds),
        # Final Cut's adapter would merge clips that are equal. AX is an EDL's word for a file in place of a tape.
        metadata={"reelseek": {"hit": cut.number, "track": track}, "cmx_3600": {"reel": "AX"}},
    )


def _printable(name: str) -> str:
    return "".join(character if character.isprintable() else "_" for character in name)
