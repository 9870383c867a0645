"""Subtitle files and the text tracks inside videos, both through FFmpeg's parsers."""

import io
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from reelseek.core.errors import ReelseekError
from reelseek.core.places import File
from reelseek.core.s3 import Unreachable
from reelseek.core.tables import as_text
from reelseek.core.words import joined
from reelseek.extract.media.containers import demux, is_mp4, open_container, text_streams
from reelseek.extract.media.sound import first_picture_seconds
from reelseek.store.timed_text import Cue

MAX_SUBTITLE_BYTES = 256 << 20
_FIELDS_BEFORE_TEXT = 8
# FFmpeg gives every format as ASS, whose styling is in braces, and whose drawings follow a \p tag.
_STYLING = re.compile(r"\{[^{}]*\\p[1-9][^{}]*\}[^{]*|(?<!\\)\{[^{}]*\}")
_ESCAPE = re.compile(r"\\([\\{}])|\\\u2060()")
_ABUTTING_SECONDS = 0.05
# A date with a time has six numbers. Speech has a few in one line at times, but not in line after line.
_FEWEST_NUMBERS_A_READING = 5
_LEAST_SHARE_OF_READINGS = 0.9


def holds_text_tracks(path: File) -> bool:
    try:
        if not path.is_file():
            return False
        with open_container(path) as container:
            return bool(text_streams(container))
    except Unreachable:
        raise
    except (ReelseekError, av.FFmpegError, OSError):
        return False


def read_text_tracks(path: File, tick: Callable[[], None]) -> list[list[Cue]]:
    with open_container(path) as container:
        streams = text_streams(container)
        tracks = {stream.index: _track_of(stream) for stream in streams}
        return _read(container, tracks, first_picture_seconds(container), tick) if tracks else []


def _track_of(stream: Any) -> str:
    language = "" if stream.language in (None, "und") else stream.language
    return ".".join(filter(None, [language, "forced" if stream.disposition & Disposition.forced else ""]))


def read_subtitle_file(path: File, track: str, tick: Callable[[], None] = lambda: None) -> list[Cue]:
    """An SRT, WebVTT or ASS file, whichever its content is."""
    if not path.is_file():
        raise ReelseekError(f"'{path}' is not a regular file.")
    if path.stat().st_size > MAX_SUBTITLE_BYTES:
        raise ReelseekError(f"'{path}' is over the {MAX_SUBTITLE_BYTES >> 20} MiB limit for subtitles.")
    text = as_text(path.read_bytes(), str(path)).replace("\0", "").strip()
    if not text:
        return []
    format = "webvtt" if text.startswith("WEBVTT") else "ass" if "\nDialogue:" in text else "srt"
    with av.open(io.BytesIO(f"{text}\n\n".encode()), "r", format=format) as container:
        [cues] = _read(container, {0: track}, 0, tick)
    if not cues and format == "srt":
        raise ReelseekError(f"'{path}' holds no subtitles in the SRT, WebVTT or ASS format.")
    return cues


def _read(
    container: InputContainer, tracks: dict[int, str], origin: float, tick: Callable[[], None]
) -> list[list[Cue]]:
    shown: dict[int, list[Cue]] = {index: [] for index in tracks}
    # Asking for every stream gives a sign of life while a long film has no subtitles. An MP4 leads straight to them.
    streams = [stream for stream in container.streams if stream.index in tracks or not is_mp4(container)]
    for packet in demux(container, streams):
        tick()
        if packet.stream_index in tracks and packet.pts is not None:
            start = float(packet.pts * packet.time_base) - origin
            end = start + float((packet.duration or 0) * packet.time_base)
            text = "\n".join(_plain(part.ass) for part in packet.decode() if hasattr(part, "ass"))
            shown[packet.stream_index].append(Cue(start, end, text, tracks[packet.stream_index]))
    return [list(_each_line_once(cues)) for cues in shown.values()]


def _plain(event: bytes) -> str:
    text = _STYLING.sub("", event.decode(errors="replace").split(",", _FIELDS_BEFORE_TEXT)[-1])
    return _ESCAPE.sub(lambda escape: escape[1] or "\\", re.sub(r"\\[Nn]", "\n", text).replace("\\h", " "))


def _each_line_once(cues: Sequence[Cue]) -> Iterator[Cue]:
    """Rolling captions, such as YouTube's, show each line again above the next."""
    above, ended = "", 0.0
    for cue in cues:
        lines = [line.strip() for line in cue.text.splitlines() if line.strip()]
        is_passing = cue.end_seconds - cue.start_seconds < _ABUTTING_SECONDS
        rolls = lines[:1] == [above] and cue.start_seconds - ended < _ABUTTING_SECONDS and (is_passing or lines[1:])
        yield cue._replace(text=joined(lines[1:] if rolls else lines))
        above, ended = lines[-1] if lines else "", cue.end_seconds


def is_telemetry(cues: Sequence[Cue]) -> bool:
    """Drones, dashboard cameras and camcorders write their position, exposure or clock in the form of subtitles."""
    readings = [cue for cue in cues if len(re.findall(r"\d+", cue.text)) >= _FEWEST_NUMBERS_A_READING]
    return len(readings) > _LEAST_SHARE_OF_READINGS * len(cues)


def named_apart(tracks: Sequence[Sequence[Cue]]) -> Iterator[Cue]:
    """Tracks that share a name get a number after it, so that their cues do not interleave."""
    taken = set[str]()
    for cues in filter(None, tracks):
        name = cues[0].track
        numbered = (f"{name or 'track'}.{number}" for number in itertools.count(2))
        free = next(each for each in itertools.chain([name], numbered) if each not in taken)
        taken.add(free)
        yield from (cue._replace(track=free) for cue in cues)
