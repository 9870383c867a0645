"""What verification answers."""

from dataclasses import dataclass
from typing import Literal

from reelseek.core.console import clock
from reelseek.core.errors import abridge

Span = tuple[float, float]
StepStatus = Literal["done", "missing", "out_of_order", "unsure"]
Answer = Literal["same", "different", "unsure"]

HEADLINES: dict[Answer, str] = {"same": "Same procedure", "different": "Different procedure", "unsure": "Unsure"}


def stretch(start: float | None, end: float | None) -> str:
    if start is None or end is None:
        return ""
    return f"{clock(start)}-{clock(end)}" if end > start else f"at {clock(start)}"


@dataclass(frozen=True)
class Difference:
    """A stretch that the attempt ``b`` lacks, adds or has elsewhere. Where one video lacks it, start equals end."""

    kind: Literal["missing", "extra", "out_of_order"]
    a_start_seconds: float
    a_end_seconds: float
    b_start_seconds: float
    b_end_seconds: float

    @classmethod
    def between(cls, kind: Literal["missing", "extra", "out_of_order"], a: Span, b: Span) -> "Difference":
        return cls(kind, round(a[0], 3), round(a[1], 3), round(b[0], 3), round(b[1], 3))


@dataclass(frozen=True)
class StepCheck:
    """A line of the checklist: its times in the attempt and in the reference, or ``None`` where it was not found."""

    step: str
    status: StepStatus
    start_seconds: float | None
    end_seconds: float | None
    a_start_seconds: float | None
    a_end_seconds: float | None

    @classmethod
    def at(cls, step: str, status: StepStatus, attempt: Span | None, reference: Span | None) -> "StepCheck":
        start, end = (round(attempt[0], 3), round(attempt[1], 3)) if attempt else (None, None)
        a_start, a_end = (round(reference[0], 3), round(reference[1], 3)) if reference else (None, None)
        return cls(step, status, start, end, a_start, a_end)


@dataclass(frozen=True)
class Doubt:
    """Why there is no verdict, and what would settle it. Each is a whole sentence."""

    cause: str
    remedy: str


@dataclass(frozen=True)
class Threshold:
    """``measure`` names the distance that it applies to: of the whole alignment, or of the worst step."""

    value: float
    fitted_on: str
    measure: Literal["alignment", "steps"] = "alignment"


@dataclass(frozen=True)
class Verdict:
    """``a`` is the reference, or a procedure's most typical one, and ``b`` is the attempt.

    Attributes:
        same: Whether ``verdict`` is ``same``.
        distance: A larger one is more suspect.
        differences: The clearest first. Between two videos, empty if they are the same. Against a procedure,
            ``extra`` marks a stretch that belongs to no step, which alone fails no attempt.
        steps: The checklist, in the reference's order.
        doubt: Given exactly when ``verdict`` is ``unsure``.
        procedure: The learned procedure's name, if the attempt was checked against one.
    """

    a: str
    b: str
    same: bool
    distance: float
    threshold: float
    threshold_fitted_on: str
    differences: list[Difference]
    verdict: Answer
    steps: list[StepCheck]
    doubt: Doubt | None = None
    procedure: str | None = None

    def step_of(self, difference: Difference) -> str | None:
        """The step that a difference is about, unless it is a stretch that belongs to none."""

        def shared_seconds(step: StepCheck) -> float:
            end = min(step.a_end_seconds or 0, difference.a_end_seconds)
            return end - max(step.a_start_seconds or 0, difference.a_start_seconds)

        step = max(self.steps, key=shared_seconds, default=None)
        return step.step if step and shared_seconds(step) > 0 else None

    @property
    def summary(self) -> str:
        if self.procedure is None:
            return f"{HEADLINES[self.verdict]}: distance {self.distance:.3f}, threshold {self.threshold:.3f}"
        if self.verdict == "unsure" and all(step.status == "unsure" for step in self.steps):
            return f"{HEADLINES[self.verdict]}: no step could be judged"
        done = sum(step.status == "done" for step in self.steps)
        parts = [f"{done} of {len(self.steps)} steps done"]
        for status in ("missing", "out_of_order", "unsure"):
            if names := [step.step for step in self.steps if step.status == status]:
                parts.append(f"{status.replace('_', ' ')}: {abridge(names, 3)}")
        if self.verdict == "different" and all(step.status in ("done", "unsure") for step in self.steps):
            parts.append("the pictures do not tell which step is at fault")
        return f"{HEADLINES[self.verdict]}: {'; '.join(parts)}"
