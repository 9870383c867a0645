"""An attempt against one reference, step by step. The worst step sets the distance, so length cannot dilute it.

How much one reference can show depends on the footage. Where steps are clearly cut, they are paired one to one. Where
the picture drifts, as in real work at one bench, two people's recordings differ about as much as two procedures do.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from reelseek.verify.alignment import Alignment, align
from reelseek.verify.pairing import pair_steps
from reelseek.verify.same_footage import edits_between
from reelseek.verify.steps import CLEAR_FROM, Finding, Steps
from reelseek.verify.verdict import Difference, Doubt, Span, StepCheck, StepStatus

_FAULT_FROM = 0.27
# The less clearly steps are cut, the likelier that a leftover one is only a part of its neighbour.
_FAULT_PER_BLUR = 1.9
# Where the picture drifts, a step is at fault only if it is farther off than the recordings are anyway.
_DRIFTING_FAULT_FROM = 0.3
_UNLIKENESS_WEIGHT = 0.5
# On noisy features the worst step is often a false alarm, and disorder over the whole tells which alarms are real.
_DISORDER_WEIGHT = 0.5

_LEARN = "Learn a procedure from a few good takes with `reelseek procedure`, and verify against that."
_UNRELATED = Doubt(
    "The recordings are too unlike to judge: little in one resembles anything in the other.",
    f"Check that they show the same task. {_LEARN}",
)
_DRIFTING = Doubt(
    "The recordings are too unlike for one reference to tell a wrong step from another way of doing it.", _LEARN
)
_FAINT = Doubt("A step differs, but no more than it sometimes does between two good takes.", _LEARN)


@dataclass(frozen=True)
class Comparison:
    """What the steps say, before any threshold.

    Attributes:
        findings: The strongest first.
        fault_from: The strength beyond which a finding is certainly a fault.
        places: Where each of the reference's steps is in the attempt, if anywhere.
        doubt: What to say of an attempt that neither passes nor has a certain fault.
    """

    distance: float
    alignment: Alignment
    findings: list[Finding]
    fault_from: float
    places: list[Span | None]
    doubt: Doubt

    @property
    def is_faint(self) -> bool:
        """Whether findings short of a fault are worth a look, and not mere noise."""
        return self.doubt == _FAINT


def compare(a: Steps, b: Steps) -> Comparison:
    aligned = align(a.video, b.video)
    clarity = min(a.clarity, b.clarity)
    clear = clarity >= CLEAR_FROM
    edits = edits_between(a.video, b.video, clear_steps=clear)
    places, floor = _places_along(a, b, aligned), 0.0
    fault_from, doubt = _FAULT_FROM, _FAINT
    if clear:
        if edits is None:
            fault_from = max(fault_from, _FAULT_PER_BLUR * (1 - clarity))
        pairs, findings = pair_steps(a, b)
        for row, column in pairs.tolist():
            places[row] = b.span(column)
        findings = _each_once(findings, edits or [], fault_from)
    elif edits is not None:
        findings = edits
    else:
        findings = _badly_aligned(a, b, aligned)
        floor = _UNLIKENESS_WEIGHT * aligned.unmatched
        fault_from, doubt = max(_DRIFTING_FAULT_FROM, aligned.unmatched), _DRIFTING
    if aligned.unrelatedness and edits is None:
        fault_from, doubt, floor = np.inf, _UNRELATED, aligned.unmatched
    findings.sort(key=lambda finding: -finding.strength)
    worst = findings[0].strength if findings else 0
    distance = max(worst, floor + aligned.disorder) + _DISORDER_WEIGHT * aligned.disorder
    return Comparison(float(distance), aligned, findings, fault_from, places, doubt)


def _each_once(by_steps: list[Finding], edits: list[Finding], fault_from: float) -> list[Finding]:
    """Where both tell of one stretch, a certain fault of a step wins, and otherwise the edit."""

    def apart_from(findings: list[Finding], others: list[Finding]) -> list[Finding]:
        return [each for each in findings if not any(_overlap(each.difference, other.difference) for other in others)]

    edits = apart_from(edits, [finding for finding in by_steps if finding.strength > fault_from])
    return apart_from(by_steps, edits) + edits


def _overlap(first: Difference, second: Difference) -> bool:
    in_a = first.a_start_seconds < second.a_end_seconds and second.a_start_seconds < first.a_end_seconds
    return in_a or (first.b_start_seconds < second.b_end_seconds and second.b_start_seconds < first.b_end_seconds)


def _places_along(a: Steps, b: Steps, aligned: Alignment) -> list[Span | None]:
    edges = np.searchsorted(aligned.partners[1], a.edges)
    return [b.video.span(first, stop) if stop > first else None for first, stop in pairwise(edges)]


def _badly_aligned(a: Steps, b: Steps, aligned: Alignment) -> list[Finding]:
    """Each step by what keeping the order costs its frames. One that fits well elsewhere has moved."""
    findings = []
    cosines = a.vectors @ b.vectors.T
    lacking, added = (
        steps.trust * np.add.reduceat(excess, steps.edges[:-1]) / np.diff(steps.edges)
        for steps, excess in zip((a, b), aligned.excess, strict=True)
    )
    for step, strength in enumerate(lacking.tolist()):
        partner, row = int(cosines[step].argmax()), aligned.partners[0][a.edges[step]]
        if cosines[:, partner].argmax() == step:
            strength, added[partner] = max(strength, added[partner]), 0
            findings.append(Finding(strength, Difference.between("out_of_order", a.span(step), b.span(partner))))
        else:
            findings.append(Finding(strength, Difference.between("missing", a.span(step), b.video.span(row, row))))
    for step, strength in enumerate(added.tolist()):
        row = aligned.partners[1][b.edges[step]]
        findings.append(Finding(strength, Difference.between("extra", a.video.span(row, row), b.span(step))))
    return findings


def checklist(a: Steps, comparison: Comparison, differences: list[Difference], *, sure: bool) -> list[StepCheck]:
    """The reference's steps, numbered. Unless ``sure``, differences are only suspected, and none means no idea."""
    checks = []
    for step, place in enumerate(comparison.places):
        start, end = a.span(step)
        status: StepStatus = "done" if sure or differences else "unsure"
        for each in differences:
            shared = min(end, each.a_end_seconds) - max(start, each.a_start_seconds)
            if each.kind != "extra" and shared >= min(end - start, each.a_end_seconds - each.a_start_seconds) / 2:
                status = each.kind if sure else "unsure"
                place = None if each.kind == "missing" else (each.b_start_seconds, each.b_end_seconds)
                break
        checks.append(StepCheck.at(f"step {step + 1}", status, place, (start, end)))
    return checks
