"""Timed text as SRT and WebVTT, and as a Parquet table."""

import html
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from reelseek.core.words import joined
from reelseek.store.timed_text import Cue, TimedText

_LONGEST_WORD_SECONDS = 0.7
_PAUSE_SECONDS = 0.8
_LONGEST_SUBTITLE_SECONDS = 6.0
_LONGEST_SUBTITLE_BYTES = 84
_SENTENCE_ENDS = tuple(".?!。？！")


def as_subtitles(track: TimedText, format: str) -> str:
    """One track as the text of an ``srt`` or ``vtt`` file."""
    blocks = ["WEBVTT"] if format == "vtt" else []
    for number, cue in enumerate(_from_words(track) if _is_word_by_word(track) else _shown_together(track), 1):
        times = f"{_clock(cue.start_seconds)} --> {_clock(cue.end_seconds)}"
        if format == "vtt":
            blocks.append(f"{times}\n{html.escape(cue.text, quote=False)}")
        else:
            blocks.append(f"{number}\n{times.replace('.', ',')}\n{_not_markup(cue.text)}")
    return "\n\n".join(blocks) + "\n"


def _not_markup(text: str) -> str:
    """SRT has no escapes, so what a player would take for a tag or a time gets an invisible word joiner."""
    return re.sub(r"<(?=[^<>]*>)|\{(?=\\)|--(?=>)", "\\g<0>\u2060", text)


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}"


def _is_word_by_word(track: TimedText) -> bool:
    is_brief = np.median(track.end_seconds - track.seconds) < _LONGEST_WORD_SECONDS
    return bool(is_brief and np.count_nonzero(track.content == ord(" ")) < len(track) / 2)


def _from_words(words: Iterable[Cue]) -> Iterator[Cue]:
    held: Cue | None = None
    for word in words:
        if held and _goes_on(held, word):
            held = held._replace(end_seconds=word.end_seconds, text=joined([held.text, word.text]))
            continue
        if held:
            yield held
        held = word
    if held:
        yield held


def _goes_on(held: Cue, word: Cue) -> bool:
    return (
        not held.text.endswith(_SENTENCE_ENDS)
        and word.start_seconds - held.end_seconds < _PAUSE_SECONDS
        and word.end_seconds - held.start_seconds <= _LONGEST_SUBTITLE_SECONDS
        and len(f"{held.text} {word.text}".encode()) <= _LONGEST_SUBTITLE_BYTES
    )


def _shown_together(cues: Iterable[Cue]) -> Iterator[Cue]:
    """The lines of a slide become one subtitle."""
    lines: dict[tuple[float, float], list[str]] = {}
    for cue in cues:
        lines.setdefault((cue.start_seconds, cue.end_seconds), []).append(cue.text)
    return (Cue(start, end, "\n".join(texts)) for (start, end), texts in lines.items())


def write_table(path: Path, texts: Iterable[tuple[str, TimedText]]) -> None:
    """A row for each cue, as it is stored."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    kinds = pa.string(), pa.float64(), pa.float64(), pa.string(), pa.string()
    schema = pa.schema(zip(("video_id", *Cue._fields), kinds, strict=True))
    with pq.ParquetWriter(path, schema) as writer:
        for video_id, text in texts:
            writer.write_table(pa.table([[video_id] * len(text), *zip(*text, strict=True)], schema=schema))
