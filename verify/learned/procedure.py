"""A learnt procedure, what is said of it, and how it is kept."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError, first_line
from reelseek.store.procedures import read_procedure, write_procedure
from reelseek.store.shard import Video
from reelseek.store.store import Store
from reelseek.verify.learned.looks import Looks
from reelseek.verify.learned.order import Order
from reelseek.verify.learned.timing import Timing
from reelseek.verify.stills import Stills
from reelseek.verify.verdict import Span


@dataclass(frozen=True)
class StepSummary:
    """A line of a procedure. A step that is done twice has two.

    Attributes:
        seconds: Its median length in the references.
        start_seconds: Where it is in the typical reference, if that has it.
        required: Whether every reference has it.
        any_order_with: The steps that some references do before it, and others after.
        looks_like: The steps that it cannot be told apart from. ``""`` stands for the pauses between steps.
    """

    step: str
    seconds: float
    start_seconds: float | None
    end_seconds: float | None
    required: bool
    any_order_with: list[str]
    looks_like: list[str]


@dataclass(frozen=True)
class ProcedureSummary:
    """What was learnt.

    Attributes:
        typical: The reference that is shown beside attempts.
        frames_right: The percentage of a left-out reference's frames whose step is known from the frame alone.
        distances: Each reference's from what the others teach. Empty if there is only one.
    """

    name: str
    feature: str
    references: list[str]
    typical: str
    marked_references: int
    frames_right: float
    steps: list[StepSummary]
    distances: list[float]
    threshold: float


@dataclass(frozen=True)
class Limits:
    """From how much good takes differ.

    Attributes:
        passes_to: The log-odds of a fault up to which an attempt passes.
        fails_from: The log-odds beyond which it is different.
        strays_to: How far the rows of a good take lie from the other takes' ``scenes``.
    """

    passes_to: float
    fails_from: float
    strays_to: float


@dataclass(frozen=True)
class Procedure:
    """All that judging needs, so the references may go.

    Attributes:
        identity: Of the feature, or empty if files were encoded where the store had none.
        names: Of the steps, by number.
        scenes: The mean row of each step of each reference, as it was extracted.
        typical: The reference that is shown beside attempts.
    """

    summary: ProcedureSummary
    identity: dict[str, Any]
    names: list[str]
    order: Order
    looks: Looks
    timing: Timing
    limits: Limits
    scenes: Array
    typical: Stills

    @property
    def spans(self) -> list[Span | None]:
        """Where each slot is in the typical reference."""
        steps = self.summary.steps
        return [(step.start_seconds or 0.0, step.end_seconds) if step.end_seconds else None for step in steps]


_PARTS = {"order": Order, "looks": Looks, "timing": Timing}


def save_procedure(store: Store, procedure: Procedure) -> None:
    record = asdict(procedure)
    arrays = {"scenes": record.pop("scenes")}
    for part in _PARTS:
        for field in [field for field, value in record[part].items() if isinstance(value, np.ndarray)]:
            arrays[f"{part}.{field}"] = record[part].pop(field)
    write_procedure(store, procedure.summary.name, record, arrays)


def load_procedure(store: Store, name: str) -> Procedure:
    record, arrays = read_procedure(store, name)
    try:
        record["scenes"] = arrays.pop("scenes")
        for key, array in arrays.items():
            part, field = key.split(".")
            record[part][field] = array
        steps = [StepSummary(**step) for step in record["summary"]["steps"]]
        record["summary"] = ProcedureSummary(**record["summary"] | {"name": name, "steps": steps})
        record["typical"] = Stills(**record["typical"] | {"video": Video(**record["typical"]["video"])})
        record |= {part: kind(**record[part]) for part, kind in (_PARTS | {"limits": Limits}).items()}
        return Procedure(**record)
    except (KeyError, TypeError, ValueError) as error:
        raise ReelseekError(f"Procedure '{name}' is damaged: {first_line(error)}. Learn it again.") from error
