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
from reelseek.extract.words.screen_changes import LONGEST_SIDE, Change
from reelseek.store.timed_text import Cue

_MOST_LANES = 8
_LOWEST_CONFIDENCE = 0.7


@dataclass(frozen=True)
class Reading:
    """The lines in a band of the picture, each with the row of its middle."""

    seconds: float
    top: int
    bottom: int
    lines: list[tuple[str, float]]


class ScreenTranscript(Transcript):
    """A line lasts until its place is read again and no longer has it."""

    def __init__(self, saved_at: Path | None = None) -> None:
        super().__init__(saved_at)
        # The row of each cue that is still on screen. For those that a killed run saved, it is unknown.
        self._rows: dict[int, float | None] = {
            number: None for number, cue in enumerate(self._cues) if cue.end_seconds == self.until_seconds
        }

    def add(self, reading: Reading) -> None:
        gone = [number for number, row in self._rows.items() if row is None or reading.top <= row <= reading.bottom]
        for text, row in reading.lines:
            same = (number for number in gone if _letters(self._cues[number].text) == _letters(text))
            number = next(same, len(self._cues))
            if number in gone:
                gone.remove(number)
            else:
                self._cues.append(Cue(reading.seconds, reading.seconds, text))
            self._rows[number] = row
        for number in gone:
            del self._rows[number]
            self._cues[number] = self._cues[number]._replace(end_seconds=reading.seconds)

    def cues(self, end_seconds: float) -> Iterable[Cue]:
        for number, cue in enumerate(self._cues):
            yield cue._replace(end_seconds=end_seconds) if number in self._rows else cue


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
            "Det.limit_side_len": LONGEST_SIDE,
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
        rows = (found.boxes[..., 1].mean(1) + change.pixels_top).tolist() if texts else []
        lines = [line for line in zip(texts, rows, strict=True) if change.top <= line[1] <= change.bottom]
        return Reading(change.seconds, change.top, change.bottom, [line for line in lines if _letters(line[0])])
