"""What users are told about real recordings: how many right attempts pass, and how many wrong ones slip."""

import itertools
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from reelseek.benchmarks import procedure_sets as sets
from reelseek.benchmarks.procedure_sets import Part, Recording, Step, Trial
from reelseek.benchmarks.shares import percent
from reelseek.core.arrays import Array
from reelseek.core.hardware import Hardware
from reelseek.core.metrics import auc, edit_distance
from reelseek.store.shard import Entry
from reelseek.store.store import Store
from reelseek.verify.learned.judging import judge
from reelseek.verify.learned.learning import learn
from reelseek.verify.learned.marks import Mark
from reelseek.verify.learned.procedure import Procedure
from reelseek.verify.recordings import frame_feature
from reelseek.verify.verdict import Verdict
from reelseek.verify.verifier import open_verifier

Figures = dict[str, Any]
_MARKINGS = {"three marked": 3, "three, one marked": 1, "three, no marks": 0}


def _learnt(references: Sequence[Recording], marked: int) -> Procedure:
    marks = [
        Mark(number, step, start, end)
        for number, reference in enumerate(references[:marked])
        for step, start, end in reference.steps
    ]
    return learn("benchmark", [reference.entry for reference in references], marks, None)


def _step_at(entry: Entry, steps: Sequence[Step]) -> Array:
    names = np.full(len(entry.seconds), "", object)
    for step, start, end in steps:
        names[(start <= entry.seconds) & (entry.seconds < end)] = step
    return names


def _found_steps(verdict: Verdict) -> list[Step]:
    found = [(each.step, each.start_seconds or 0.0, each.end_seconds) for each in verdict.steps if each.end_seconds]
    return sorted(found, key=lambda step: step[1])


def _frame_figures(attempts: Sequence[Recording], verdicts: Sequence[Verdict]) -> Figures:
    """Among the frames that belong to a step, and among all. Blind is always the commonest step."""
    truth = np.concatenate([_step_at(each.entry, each.steps) for each in attempts])
    found = np.concatenate([_step_at(a.entry, _found_steps(v)) for a, v in zip(attempts, verdicts, strict=True)])
    in_step = truth != ""
    return {
        "step_frames_right": percent((truth == found)[in_step]),
        "all_frames_right": percent(truth == found),
        "step_frames_blind": 100 * float(np.unique(truth[in_step], return_counts=True)[1].max() / in_step.sum()),
    }


def _figures(trials: Sequence[Trial], verdicts: Sequence[Verdict]) -> Figures:
    """Length alone suspects an attempt as far as it is shorter than its references."""
    attempts = [attempt for trial in trials for attempt in trial.attempts]
    shortness = [
        np.mean([each.entry.duration_seconds for each in trial.references]) / attempt.entry.duration_seconds
        for trial in trials
        for attempt in trial.attempts
    ]
    kinds, answers = np.array([each.kind for each in attempts]), np.array([each.verdict for each in verdicts])
    figures: Figures = {
        "auc": auc(np.array([verdict.distance for verdict in verdicts]), kinds == "right"),
        "length_auc": auc(np.array(shortness), kinds == "right"),
    }
    for kind in sorted(set(kinds.tolist()), key=lambda kind: (kind != "right", kind)):
        figures[kind] = int(np.sum(kinds == kind))
        figures |= {f"{kind}_{answer}": percent(answers[kinds == kind] == answer) for answer in ("same", "different")}
    return figures


def _faults_named(attempts: Sequence[Recording], verdicts: Sequence[Verdict]) -> float | None:
    """Of the steps that are called missing, how many are."""
    return percent(
        [
            step.step not in {name for name, _, _ in attempt.steps}
            for attempt, verdict in zip(attempts, verdicts, strict=True)
            for step in verdict.steps
            if step.status == "missing"
        ]
    )


def with_procedures(trials: Sequence[Trial], marked: int) -> Figures:
    verdicts = []
    for trial in trials:
        procedure = _learnt(trial.references, marked)
        verdicts += [judge(procedure, attempt.entry) for attempt in trial.attempts]
    attempts, figures = [attempt for trial in trials for attempt in trial.attempts], _figures(trials, verdicts)
    if not marked:
        return figures
    return figures | _frame_figures(attempts, verdicts) | {"called_missing_right": _faults_named(attempts, verdicts)}


def with_one_reference(trials: Sequence[Trial], store: Store) -> Figures:
    verifier, verdicts = open_verifier(store, Hardware("cpu")), []
    for trial in trials:
        entries = [each.entry for each in (trial.references[0], *trial.attempts)]
        verdicts += verifier.verdicts(entries, [(0, number) for number in range(1, len(entries))])
    return _figures(trials, verdicts)


def handwash(store: Path, part: Part = "held-out") -> list[Figures]:
    """The Hand Wash takes, joined from their steps' clips in STORE, with a step dropped or two neighbours swapped."""
    opened, rows = Store(store), []
    feature = frame_feature(opened)
    for uneven in (False, True):
        three, one = (sets.handwash(feature, part, count, uneven=uneven) for count in (3, 1))
        methods = {label: with_procedures(three, marked) for label, marked in _MARKINGS.items()}
        methods |= {"one marked": with_procedures(one, 1), "one, no marks": with_procedures(one, 0)}
        methods["one, no procedure"] = with_one_reference(one, opened)
        rows += [{"references": label, "uneven": uneven, **figures} for label, figures in methods.items()]
    return rows


def captaincook(data: Path, store: Path, part: Part = "held-out") -> list[Figures]:
    """CaptainCook4D's correct and wrong recordings. DATA holds recordings.csv and steps.csv."""
    opened = Store(store)
    three, one = (sets.captaincook(data, frame_feature(opened), part, count) for count in (3, 1))
    methods = {
        label: with_procedures(three if marked == 3 else three[::4], marked) for label, marked in _MARKINGS.items()
    }
    methods["one, no procedure"] = with_one_reference(one, opened)
    return [{"references": label, **figures} for label, figures in methods.items()]


def jigsaws(data: Path, store: Path, part: Part = "held-out") -> Figures:
    """Whether two knot-tying recordings have the same gestures, and frames labelled from three other people's."""
    opened = Store(store)
    people = sets.jigsaws(data, frame_feature(opened), part)
    recordings = [recording for person in people for recording in person]
    pairs = list(itertools.combinations(range(len(recordings)), 2))
    same = np.array([recordings[a].kind == recordings[b].kind for a, b in pairs])
    direct = open_verifier(opened, Hardware("cpu")).verdicts([each.entry for each in recordings], pairs)
    lengths = np.log([each.entry.duration_seconds for each in recordings])
    verdicts, shortened = [], []
    for person in people:
        procedure = _learnt([other[0] for other in people if other is not person], 3)
        verdicts += [judge(procedure, recording.entry) for recording in person]
        shortened += [judge(procedure, sets.without_step(each, "G13").entry) for each in person]
    gestures = [[step for step, _, _ in _found_steps(verdict)] for verdict in verdicts]
    return {
        "pairs": len(pairs),
        "matching_pairs": int(same.sum()),
        "pair_auc": auc(np.array([verdict.distance for verdict in direct]), same),
        "pair_auc_by_checklists": auc(np.array([edit_distance(gestures[a], gestures[b]) for a, b in pairs]), same),
        "pair_auc_by_length": auc(np.array([abs(lengths[a] - lengths[b]) for a, b in pairs]), same),
        "matching_same": percent(np.array([verdict.same for verdict in direct])[same]),
        "matching_different": percent(np.array([verdict.verdict == "different" for verdict in direct])[same]),
        "differing_same": percent(np.array([verdict.same for verdict in direct])[~same]),
        **_frame_figures(recordings, verdicts),
        "whole_same": percent([verdict.same for verdict in verdicts]),
        "whole_different": percent([verdict.verdict == "different" for verdict in verdicts]),
        "loops_cut_out_same": percent([verdict.same for verdict in shortened]),
        "loops_cut_out_different": percent([verdict.verdict == "different" for verdict in shortened]),
    }


def own_frames(data: Path, store: Path, part: Part = "held-out") -> list[Figures]:
    """A reference against its own frames with each step dropped, and each two neighbours swapped.

    References are real steps from DATA's steps.csv, joined from several recordings where one has too few.
    """
    opened = Store(store)
    steps = sets.steps_of_set(data, frame_feature(opened), part)
    rows = []
    for count in (5, 10, 20, 40):
        trials = []
        for first in range(0, min(len(steps) - count + 1, 120), 40):
            own = steps[first : first + count]
            orders = [("right", list(range(count))), *sets.faulty_orders(count)]
            attempts = [sets.joined(kind, [own[number] for number in order], 1, kind) for kind, order in orders]
            trials.append(Trial(attempts[:1], attempts))
        if trials:
            rows.append({"steps": count, **with_one_reference(trials, opened)})
    return rows


def procedure_speed(store: Path, steps: int = 40) -> Figures:
    """Ten one-hour references and an attempt, constructed from the frames of STORE's first videos, one a step.

    Times are processor seconds, summed over threads.
    """
    feature, random = frame_feature(Store(store)), np.random.default_rng(0)
    pools = [feature.entry(position).frames for position in feature.usable[:steps].tolist()]

    def hour(order: Sequence[int]) -> Recording:
        lengths = random.multinomial(3600, random.dirichlet(np.full(len(order), 20)))
        parts = [(str(step), random.choice(pools[step], length)) for step, length in zip(order, lengths, strict=True)]
        return sets.joined("hour", parts, 1)

    whole = list(range(len(pools)))
    references, started = [hour(whole) for _ in range(10)], time.process_time()
    procedure = _learnt(references, 10)
    figures: Figures = {"steps": len(pools), "learning_seconds": time.process_time() - started}
    for name, order in (("right", whole), ("two_faults", [1, 0, *whole[2:-4], *whole[-3:]])):
        attempt, started = hour(order).entry, time.process_time()
        figures[f"{name}_verdict"] = judge(procedure, attempt).summary
        figures[f"{name}_seconds"] = time.process_time() - started
    return figures


COMMANDS = (handwash, captaincook, jigsaws, own_frames, procedure_speed)
