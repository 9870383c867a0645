"""What turns a job's pieces into cues."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

from reelseek.core.errors import ReelseekError
from reelseek.core.files import read_json, write_json
from reelseek.extract.words.jobs import SubtitlesJob, TextJob
from reelseek.store.timed_text import Cue


class Transcript:
    """One video's cues so far. They are saved now and then, so that a killed run need not start a long video again.

    Attributes:
        until_seconds: How much of the video they cover.
    """

    def __init__(self, saved_at: Path | None = None) -> None:
        self.saved_at, self.until_seconds, self._cues = saved_at, 0.0, list[Cue]()
        if saved_at:
            with contextlib.suppress(FileNotFoundError, ReelseekError, TypeError, ValueError):
                seconds, rows = read_json(saved_at)
                self.until_seconds, self._cues = float(seconds), list(map(Cue._make, rows))
        self._saved_seconds = self.until_seconds

    def add(self, reading: Any) -> None:
        self._cues += reading

    def cues(self, end_seconds: float) -> Iterable[Cue]:
        """All of them, if the video ended here."""
        return self._cues

    def save(self) -> None:
        if self.saved_at and self.until_seconds > self._saved_seconds:
            write_json(self.saved_at, [self.until_seconds, list(self.cues(self.until_seconds))])
            self._saved_seconds = self.until_seconds


class Reader(Protocol):
    """``read`` gets the content of each piece that ``job`` sends, on up to ``lanes`` threads at once."""

    weights: str
    lanes: int
    job: type[TextJob]
    transcript: type[Transcript]

    def read(self, content: Any) -> Any:
        """What ``transcript`` adds."""


class SubtitleReader:
    """The job has done all the reading."""

    weights, lanes = "", 1
    job: type[TextJob] = SubtitlesJob
    transcript = Transcript

    def read(self, content: list[Cue]) -> list[Cue]:
        return content
