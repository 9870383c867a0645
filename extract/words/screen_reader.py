"""RapidOCR on the parts of a picture that have changed, and how long each line that it reads stays on screen."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import reelseek.extract.encoders.onnx_runtime  # noqa: F401 - before RapidOCR imports it with reporting on
from reelseek.core.errors import ReelseekError, first_line
from reelseek.core.files import checksum
from reelseek.core.hardware import core_count
from reelseek.extract.words.jobs import ScreenJob, TextJob
from reelseek.extract.words.reader import Transcript
from reelseek.extract.words.screen_changes import Box, Change
from reelseek.store.timed_text import Cue

_MOST_LANES = 8
_LOWEST_CONFIDENCE = 0.7
_FINDING_SIDE = 960
"""Lines are looked for at this size at most, and then read at the full one."""


@dataclass(frozen=True)
class Reading:
    """The lines in a box of the picture, each with its centre."""

    seconds: float
    box: Box
    lines: list[tuple[str, float, float]]


@dataclass(frozen=True)
class _Shown:
    cue: Cue
    x: float
    y: float


class ScreenTranscript(Transcript):
    """A line lasts until its place is read again and no longer has it."""

    def __init__(self, saved_at: Path | None = None) -> None:
        super().__init__(saved_at)
        # What was on screen when a killed run saved is looked for anywhere, by the first reading of this one.
        self._shown = {
            number: _Shown(cue, np.nan, np.nan)
            for number, cue in enumerate(self._cues)
            if cue.end_seconds == self.until_seconds
        }

    def add(self, reading: Reading) -> None:
        left, top, right, bottom = reading.box
        gone = {
            number: line
            for number, line in self._shown.items()
            if not (line.x < left or line.x > right or line.y < top or line.y > bottom)
        }
        for text, x, y in reading.lines:
            same = (number for number, line in gone.items() if _letters(line.cue.text) == _letters(text))
            number = next(same, len(self._cues))
            if gone.pop(number, None) is None:
                self._cues.append(Cue(reading.seconds, reading.seconds, text))
            self._shown[number] = _Shown(self._cues[number], x, y)
        for number in gone:
            self._cues[number] = self._shown.pop(number).cue._replace(end_seconds=reading.seconds)

    def cues(self, end_seconds: float) -> Iterable[Cue]:
        for number, cue in enumerate(self._cues):
            yield cue._replace(end_seconds=end_seconds) if number in self._shown else cue


def _letters(text: str) -> str:
    """Two readings of one line often differ in their spaces and punctuation."""
    return "".join(filter(str.isalnum, text))


class ScreenReader:
    job: type[TextJob] = ScreenJob
    transcript: type[Transcript] = ScreenTranscript

    def __init__(self) -> None:
        try:
            import rapidocr
        except ImportError as error:
            raise ReelseekError(
                f"screen-text needs an extra ({first_line(error)}). Run: pip install 'reelseek[screen-text]'"
            ) from error
        self.lanes, self._lane = min(core_count(), _MOST_LANES), threading.local()
        # Without their paths, RapidOCR would check the models in its package against a website's.
        folder = Path(rapidocr.__file__).with_name("models")
        finder, reader = (folder / f"PP-OCRv6_{stage}_small.onnx" for stage in ("det", "rec"))
        if not (finder.is_file() and reader.is_file()):
            raise ReelseekError(f"'{folder}' lacks the PP-OCRv6 models. Run: pip install 'reelseek[screen-text]'")
        self.weights = f"{checksum([finder, reader]):016x}"
        self._settings = {
            "Global.log_level": "critical",
            "Global.use_cls": False,
            "Global.text_score": _LOWEST_CONFIDENCE,
            "Det.model_path": str(finder),
            "Det.limit_type": "max",
            "Det.limit_side_len": _FINDING_SIDE,
            "Rec.model_path": str(reader),
            "Rec.rec_batch_num": 1,
            "EngineConfig.onnxruntime.intra_op_num_threads": core_count() // self.lanes,
        }

    def _engine(self) -> Any:
        """One for each thread, since it keeps what it is working on."""
        from rapidocr import RapidOCR

        if not hasattr(self._lane, "engine"):
            self._lane.engine = RapidOCR(params=self._settings)
        return self._lane.engine

    def read(self, change: Change) -> Reading:
        found = self._engine()(np.ascontiguousarray(change.pixels[..., ::-1]))
        texts = getattr(found, "txts", None) or ()
        centres = (found.boxes.mean(1) + change.box[:2]).tolist() if texts else []
        lines = [(text, x, y) for text, (x, y) in zip(texts, centres, strict=True) if _letters(text)]
        return Reading(change.seconds, change.box, lines)
