"""An attempt against a learnt procedure: a checklist, and the verdict that follows from it."""

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.errors import abridge
from reelseek.store.shard import Entry
from reelseek.verify.alignment import changes
from reelseek.verify.doubts import doubt_about, doubt_if_frozen, require_frames
from reelseek.verify.learned.familiarity import familiarity_of
from reelseek.verify.learned.lattice import Lattice
from reelseek.verify.learned.procedure import Procedure
from reelseek.verify.learned.readings import Reading, steps_in
from reelseek.verify.learned.statuses import assess, is_blurred
from reelseek.verify.learned.takes import row_ends, take_of
from reelseek.verify.verdict import Answer, Difference, Doubt, Span, StepCheck, StepStatus, Verdict

_MORE_REFERENCES = "Look at those steps, or learn the procedure from more good takes."
_SAME_PLACE = "Check that it shows the same task. If so, add a good take from that place and day to the references."
_HIDDEN = Doubt("The picture is blank or frozen where a step belongs.", "Use a recording that shows it.")


def as_distance(odds: float) -> float:
    """Minus the log of the chance that nothing is wrong."""
    return float(np.logaddexp(0, odds))


def judge(procedure: Procedure, entry: Entry) -> Verdict:
    require_frames(entry)
    order, limits = procedure.order, procedure.limits
    familiar = familiarity_of(procedure, entry)
    # Foreign rows would shift the mean that all others are measured from.
    take = take_of(entry, familiar.rows)
    lattice = Lattice(procedure.looks.evidence(take.rows), procedure.timing)
    odds, statuses, suspicion, reading = assess(procedure, lattice, may_fail=not familiar.is_strange)
    spans = [take.span(first, stop) for first, stop in lattice.cut(steps_in(reading, order)).tolist()]
    places = [_place_of(slot, reading, spans) for slot in range(len(statuses))]

    doubt = doubt_about(entry) or doubt_if_frozen(entry)
    if doubt:
        reading, spans = (), []
    elif odds > limits.passes_to and familiar.is_foreign:
        doubt = Doubt(f"'{entry.video.id}' looks too unlike the references to judge.", _SAME_PLACE)
    if doubt:
        statuses = ["unsure"] * len(statuses)
    extras = [] if doubt else _unexplained(procedure, entry, spans, familiar.rows)
    for start, end in (stretch for stretch in extras if _is_blank(entry, stretch)):
        for slot, status in enumerate(statuses):
            if status == "missing" and places[slot][0] <= start and end <= places[slot][1]:
                statuses[slot], doubt = "unsure", _HIDDEN
    if familiar.is_strange and not doubt and odds > limits.passes_to:
        doubt = Doubt(f"'{entry.video.id}' looks less like the references than they do like each other.", _SAME_PLACE)

    answer = _answer(statuses)
    if is_blurred(procedure):
        # That something is wrong can be told from such pictures, but seldom which step it is.
        statuses = ["done" if status == "done" else "unsure" for status in statuses]
    steps = _checklist(procedure, statuses, reading, spans)
    return Verdict(
        a=procedure.typical.video.id,
        b=entry.video.id,
        same=answer == "same",
        distance=as_distance(odds),
        threshold=procedure.summary.threshold,
        threshold_fitted_on=_fitted_on(procedure),
        differences=_differences(procedure, statuses, suspicion, places, extras),
        verdict=answer,
        steps=steps,
        doubt=(doubt or _doubt_from(procedure, steps, odds)) if answer == "unsure" else None,
        procedure=procedure.summary.name,
    )


def _fitted_on(procedure: Procedure) -> str:
    count = len(procedure.summary.references)
    return f"{count} references, each judged by the others" if count > 1 else "one reference alone"


def _answer(statuses: list[StepStatus]) -> Answer:
    if "missing" in statuses or "out_of_order" in statuses:
        return "different"
    return "unsure" if "unsure" in statuses else "same"


def _place_of(slot: int, reading: Reading, spans: list[Span]) -> Span:
    """Where a slot is or, if the reading lacks it, the gap after the last slot that usually precedes it."""
    if slot in reading:
        return spans[reading.index(slot)]
    earlier = [other for other in reading if other < slot]
    after = reading.index(max(earlier)) + 1 if earlier else 0
    return spans[after - 1][1] if after else 0.0, spans[after][0] if after < len(spans) else np.inf


def _unexplained(procedure: Procedure, entry: Entry, spans: list[Span], familiar: Array) -> list[Span]:
    """Foreign stretches, and pauses that are long beside the references' steps and pauses."""
    outside = np.ones(len(familiar), bool)
    for start, end in spans:
        outside[np.searchsorted(entry.seconds, start) : np.searchsorted(entry.seconds, end)] = False
    timing, ends = procedure.timing, row_ends(entry)
    usual_pause = 2 * np.exp(timing.pause_length) * timing.pause_chance
    least = max(np.exp(np.median(timing.lengths)) / 2, usual_pause, 2)
    stretches = np.flatnonzero(np.diff(outside | ~familiar, prepend=False, append=False)).reshape(-1, 2)
    return [
        (float(entry.seconds[first]), float(ends[stop - 1]))
        for first, stop in stretches.tolist()
        if stop - first >= least or np.count_nonzero(~familiar[first:stop]) >= 2
    ]


def _is_blank(entry: Entry, stretch: Span) -> bool:
    first, stop = np.searchsorted(entry.seconds, stretch)
    return bool(stop - first > 1 and changes(entry.frames[first:stop])[1:].mean() < 0.5)


def _checklist(
    procedure: Procedure, statuses: list[StepStatus], reading: Reading, spans: list[Span]
) -> list[StepCheck]:
    """Required steps, the optional ones that were done, and then any that were done once more."""
    span_of, order = dict(zip(reading, spans, strict=True)), procedure.order
    checks = [
        StepCheck.at(procedure.names[order.steps[slot]], status, span_of.get(slot), procedure.spans[slot])
        for slot, status in enumerate(statuses)
        if order.required[slot] or slot in span_of
    ]
    for slot, step, span in zip(reading, steps_in(reading, order), spans, strict=True):
        if slot >= len(statuses):
            checks.append(StepCheck.at(procedure.names[step], "done", span, None))
    return checks


def _differences(
    procedure: Procedure, statuses: list[StepStatus], suspicion: Array, places: list[Span], extras: list[Span]
) -> list[Difference]:
    differences = []
    for slot in np.argsort(-suspicion, kind="stable").tolist():
        in_reference, (start, end) = procedure.spans[slot], places[slot]
        if in_reference and statuses[slot] == "missing":
            differences.append(Difference.between("missing", in_reference, (start, start)))
        elif in_reference and statuses[slot] == "out_of_order":
            differences.append(Difference.between("out_of_order", in_reference, (start, end)))
    for stretch in extras:
        before = [
            span[1] for span, place in zip(procedure.spans, places, strict=True) if span and place[1] <= stretch[0]
        ]
        instant = max(before, default=0.0)
        differences.append(Difference.between("extra", (instant, instant), stretch))
    return differences


def _doubt_from(procedure: Procedure, steps: list[StepCheck], odds: float) -> Doubt:
    names = list(dict.fromkeys(step.step for step in steps if step.status == "unsure"))
    look_alikes = {step.step for step in procedure.summary.steps if step.looks_like}
    if odds > procedure.limits.passes_to:
        return Doubt(f"Something may be wrong with {abridge(names, 3)}, but the evidence is thin.", _MORE_REFERENCES)
    if look_alikes.issuperset(names):
        return Doubt(
            f"Nothing seems wrong, but {abridge(names, 3)} cannot be told from other steps.",
            "Look at those steps, mark each as one with its neighbour, or learn from more good takes.",
        )
    return Doubt(f"No reference has {abridge(names, 3)} in this order, though their order varies.", _MORE_REFERENCES)
