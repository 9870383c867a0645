"""Learning a procedure from good recordings alone. Leaving one out shows how much good takes differ."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from reelseek.core.arrays import Array, groups_of, unit
from reelseek.core.errors import ReelseekError
from reelseek.store.feature import Feature
from reelseek.store.shard import Entry
from reelseek.verify.doubts import doubt_about, doubt_if_frozen, require_frames
from reelseek.verify.learned.discovery import carried_over, discovered
from reelseek.verify.learned.familiarity import strays
from reelseek.verify.learned.judging import as_distance
from reelseek.verify.learned.lattice import Lattice
from reelseek.verify.learned.looks import Looks, fit_looks, margins_between
from reelseek.verify.learned.marks import Mark, marked_runs
from reelseek.verify.learned.order import Order, order_of
from reelseek.verify.learned.procedure import Limits, Procedure, ProcedureSummary, StepSummary
from reelseek.verify.learned.readings import blind_odds, fault_odds, read
from reelseek.verify.learned.takes import Take, labels_of, take_of
from reelseek.verify.learned.timing import timing_of
from reelseek.verify.stills import Stills
from reelseek.verify.verdict import Span

_MOST_STEPS = 100
_MOST_REFERENCES = 50
# In log-odds of a fault. The limits lie this far above those of the usual reference, within bounds.
_PASS_MARGIN, _FAIL_MARGIN = 1.5, 3.0
# Takes whose steps were found from one another agree better than a new take will.
_FAIL_MARGIN_UNMARKED = 4.5
_PASSES_TO_AT_LEAST, _PASSES_TO_AT_MOST = -1.5, 1.0
_FAILS_FROM = 1.0
# One reference cannot show how good takes differ. The more its own frames are confused, the plainer a fault must be.
_MARGIN_AN_ERROR_RATE = 15.0
# Two steps are told apart if a whole step's rows favour the right one by this many nats.
_TOLD_APART_FROM = 0.5


def check_count(references: int) -> None:
    if not 1 <= references <= _MOST_REFERENCES:
        raise ReelseekError(f"A procedure takes 1 to {_MOST_REFERENCES} references, not {references:,}.")


def check_reference(entry: Entry) -> None:
    require_frames(entry)
    doubt = doubt_about(entry) or doubt_if_frozen(entry)
    if doubt:
        raise ReelseekError(f"{doubt.cause} {doubt.remedy}")


def learn(name: str, references: Sequence[Entry], marks: Sequence[Mark], feature: Feature | None) -> Procedure:
    check_count(len(references))
    for entry in references:
        check_reference(entry)
    references, marks = _each_once(references, marks)
    takes = [take_of(entry) for entry in references]
    names, runs = _steps_of(takes, references, marks)
    order = order_of([own["step"].tolist() for own in runs])
    _check_size(order)
    labels = [labels_of(own, len(take), len(names)) for own, take in zip(runs, takes, strict=True)]
    looks, by_others = fit_looks([take.rows for take in takes], labels, len(names))
    evidence = [each.evidence(take.rows) for each, take in zip(by_others, takes, strict=True)]
    odds = [_odds_left_out(number, evidence, runs, order) for number in range(len(takes))] if len(takes) > 1 else []
    scenes = [_scenes_of(entry, own) for entry, own in zip(references, labels, strict=True)]
    marked = sorted({mark.reference for mark in marks})
    limits = _limits(odds, order, looks, _usual_straying(references, scenes), all_marked=len(marked) == len(takes))
    spans = [_spans_of(number, take, runs[number], order) for number, take in enumerate(takes)]
    typical = min(marked or range(len(takes)), key=lambda number: odds[number] if odds else 0)
    summary = ProcedureSummary(
        name=name,
        feature=feature.name if feature is not None else "clip",
        references=[entry.video.id for entry in references],
        typical=references[typical].video.id,
        marked_references=len(marked),
        frames_right=round(100 * (1 - looks.error_rate), 1),
        steps=_summaries(names, order, spans, typical, _look_alikes(evidence, runs)),
        distances=[as_distance(each) for each in odds],
        threshold=as_distance(limits.passes_to),
    )
    return Procedure(
        summary=summary,
        identity=asdict(feature.identity) if feature is not None else {},
        names=names,
        order=order,
        looks=looks,
        timing=timing_of(runs, [len(take) for take in takes], len(names)),
        limits=limits,
        scenes=np.concatenate(scenes),
        typical=Stills.of(references[typical], feature),
    )


def _each_once(references: Sequence[Entry], marks: Sequence[Mark]) -> tuple[list[Entry], list[Mark]]:
    """A copy of a reference would hide how much good takes differ. Of copies, one with marks is kept."""
    marked = {mark.reference for mark in marks}
    kept: list[int] = []
    for number in sorted(range(len(references)), key=lambda number: number not in marked):
        entry = references[number]
        if any(np.array_equal(references[other].frames, entry.frames) for other in kept):
            logging.getLogger("reelseek").warning(
                "'%s' is a copy of another reference, and is left out.", entry.video.id
            )
        else:
            kept.append(number)
    kept.sort()
    renumbered = [replace(mark, reference=kept.index(mark.reference)) for mark in marks if mark.reference in kept]
    return [references[number] for number in kept], renumbered


def _check_step_count(count: int) -> None:
    if count > _MOST_STEPS:
        raise ReelseekError(f"A procedure has at most {_MOST_STEPS} steps, not {count:,}. Join some.")


def _check_size(order: Order) -> None:
    _check_step_count(len(order.steps))
    if order.required.sum() < 2:
        raise ReelseekError(
            "The references have fewer than two steps in common. Mark the steps with --steps, named alike on each."
        )


def _steps_of(
    takes: Sequence[Take], references: Sequence[Entry], marks: Sequence[Mark]
) -> tuple[list[str], list[Array]]:
    if not marks:
        runs = discovered(takes)
        return [f"step {number + 1}" for number in range(runs[0]["step"].max() + 1)], runs
    names, marked = marked_runs(marks, references)
    most = max(map(len, marked.values()))
    _check_step_count(max(most, len(names)))
    _check_size(order_of([own["step"].tolist() for own in marked.values()]))
    for entry in references:
        if len(entry.frames) < most:
            raise ReelseekError(
                f"'{entry.video.id}' has {len(entry.frames)} frames, too few for {most} steps. "
                "Extract it at a higher --fps, or choose another --feature."
            )
    return names, carried_over(takes, marked, len(names))


def _odds_left_out(number: int, evidence: Sequence[Array], runs: Sequence[Array], order: Order) -> float:
    """The order stays that of all references, since what two of them happen to share says nothing of their looks."""
    others = [other for other in range(len(runs)) if other != number]
    steps = evidence[number].shape[1] - 1
    timing = timing_of([runs[other] for other in others], [len(evidence[other]) for other in others], steps)
    return fault_odds(read(Lattice(evidence[number], timing), order))


def _limits(odds: Sequence[float], order: Order, looks: Looks, strays_to: float, *, all_marked: bool) -> Limits:
    """From the references' own odds of a fault. A recording that shows nothing either way never passes."""
    highest = min(_PASSES_TO_AT_MOST, blind_odds(order) - 1)
    if not odds:
        return Limits(
            min(_PASSES_TO_AT_LEAST, highest), _FAILS_FROM + _MARGIN_AN_ERROR_RATE * looks.error_rate, strays_to
        )
    usual = float(np.median(odds))
    passes_to = min(max(usual + _PASS_MARGIN, _PASSES_TO_AT_LEAST), highest)
    return Limits(
        passes_to, max(usual + (_FAIL_MARGIN if all_marked else _FAIL_MARGIN_UNMARKED), _FAILS_FROM), strays_to
    )


def _scenes_of(entry: Entry, labels: Array) -> Array:
    rows = unit(entry.frames)
    return unit(np.array([rows[members].mean(0) for _, members in groups_of(labels)]))


def _usual_straying(references: Sequence[Entry], scenes: Sequence[Array]) -> float:
    distances = [
        strays(entry, np.concatenate([*scenes[:number], *scenes[number + 1 :]] or scenes))
        for number, entry in enumerate(references)
    ]
    return float(np.quantile(np.concatenate(distances), 0.9))


def _spans_of(number: int, take: Take, runs: Array, order: Order) -> list[Span | None]:
    places = order.places[number].tolist()
    return [take.span(runs["first"][place], runs["stop"][place]) if place >= 0 else None for place in places]


def _look_alikes(evidence: Sequence[Array], runs: Sequence[Array]) -> list[list[int]]:
    """For each step, the few that its rows speak for as much, in a take that was left out. The last number is none."""
    margins = margins_between(evidence, runs)
    margins[:, :-1] = np.minimum(margins[:, :-1], margins[:, :-1].T)
    return [
        [other for other in np.argsort(own).tolist() if other != step and own[other] < _TOLD_APART_FROM][:3]
        for step, own in enumerate(margins)
    ]


def _summaries(
    names: list[str], order: Order, spans: Sequence[Sequence[Span | None]], typical: int, alike: list[list[int]]
) -> list[StepSummary]:
    summaries = []
    for slot, step in enumerate(order.steps.tolist()):
        lengths = [span[1] - span[0] for span in (own[slot] for own in spans) if span]
        start, end = spans[typical][slot] or (None, None)
        summaries.append(
            StepSummary(
                step=names[step],
                seconds=round(float(np.median(lengths)), 3),
                start_seconds=start,
                end_seconds=end,
                required=bool(order.required[slot]),
                any_order_with=[names[other] for other in order.steps[order.varies[slot]]],
                looks_like=[[*names, ""][other] for other in alike[step]],
            )
        )
    return summaries
