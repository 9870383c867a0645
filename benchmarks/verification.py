"""Accuracy of procedure verification on a set in SVIP's format."""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from reelseek.api.collection import Collection
from reelseek.benchmarks.procedure_sets import Part, RealSet, labelled_pairs
from reelseek.benchmarks.processes import scratch_folder
from reelseek.benchmarks.sets.recombined import UCF_FPS
from reelseek.core.hardware import Hardware
from reelseek.core.tables import read_table
from reelseek.evaluate.verification import VerificationReport, evaluate_pairs
from reelseek.store.store import Store
from reelseek.train.options import TrainOptions
from reelseek.verify.procedures import Procedures, make_pairs, read_procedures
from reelseek.verify.recordings import frame_feature
from reelseek.verify.training import train_verifier
from reelseek.verify.verifier import open_verifier

# Each row's head and recipe.
_ROWS = {
    "tsn": ("tsn", "paper"),
    "trn": ("trn", "paper"),
    "tsm": ("tsm", "paper"),
    "cat": ("cat", "paper"),
    "cat-default": ("cat", "default"),
}


def _scores(method: str, report: VerificationReport) -> dict[str, Any]:
    figures = {name: value for name, value in vars(report).items() if name != "outcomes"}
    passing = {f"{each.kind}_passes": each.passes for each in report.outcomes}
    return {"method": method, **figures, **passing}


def _table(store: Store, data: Procedures, rows: str, epochs: int, hardware: Hardware) -> list[dict[str, Any]]:
    table = [
        _scores(method, evaluate_pairs(open_verifier(store, hardware, plain=plain), data, "test", None))
        for method, plain in (("untrained, 16 joined frames", True), ("untrained, step by step", False))
    ]
    for row in filter(None, rows.split(",")):
        head, recipe = _ROWS[row]
        options = TrainOptions(epochs=epochs, recipe=recipe)
        report = train_verifier(store, data, head, row, options, hardware, overwrite=False)
        scores = _scores(row, evaluate_pairs(open_verifier(store, hardware, model=row), data, "test", None))
        training = {"validation_auc": report.validation, "best_epoch": report.best_epoch}
        table.append(scores | training | {"seconds_per_epoch": report.seconds_per_epoch})
    return table


def verification(
    procedures: Path, store: Path, rows: str = ",".join(_ROWS), epochs: int = 8, device: str = "auto"
) -> list[dict[str, Any]]:
    """Test AUC and WDR of the untrained methods, and of each row trained on STORE's features and kept there."""
    return _table(Store(store), read_procedures(procedures), rows, epochs, Hardware(device))


def verification_outcomes(procedures: Path, store: Path, splits: str = "test") -> list[dict[str, Any]]:
    """What the default threshold tells each kind of pair. Training lists hold only matching pairs, so some are made."""
    data, verifier = read_procedures(procedures), open_verifier(Store(store), Hardware("cpu"))
    data = replace(data, pairs=data.pairs | {"train": make_pairs(data.videos["train"])})
    reports = {split: evaluate_pairs(verifier, data, split, None) for split in splits.split(",")}
    return [
        {"split": split, "auc": report.auc, "length_auc": report.length_auc, **vars(outcomes)}
        for split, report in reports.items()
        for outcomes in report.outcomes
    ]


def heads_on_real_sets(
    name: RealSet, data: Path, store: Path, rows: str = ",".join(_ROWS), epochs: int = 8
) -> list[dict[str, Any]]:
    """Heads on the stored features of the set NAME, which is in DATA, against one reference.

    They train on the set's tuning part, whose pairs also choose their epoch, and are tested on its held-out part.
    """
    feature, frames = frame_feature(Store(store)), dict[str, Any]()
    videos, pairs = {}, {}
    for split, part in (("train", "tuning"), ("test", "held-out")):
        rows_of, pairs[split] = labelled_pairs(name, data, feature, cast(Part, part))
        frames |= {video.video: own for video, own in rows_of.items()}
        videos[split] = list(rows_of)
    labelled = Procedures(videos, pairs | {"val": pairs["train"], "train": make_pairs(videos["train"])}, {})
    with scratch_folder() as folder:
        scratch = Collection(folder, device="cpu")
        scratch.import_vectors(frames, feature="frames")
        return _table(scratch.store, labelled, rows, epochs, scratch.hardware)


def _single_change(a: list[str], b: list[str]) -> tuple[str, set[str]] | None:
    """The kind of change from one step list to another and the steps it involves, if it is one change."""
    for kind, longer, shorter in (("missing", a, b), ("extra", b, a)):
        if dropped := {step for n, step in enumerate(longer) if longer[:n] + longer[n + 1 :] == shorter}:
            return kind, dropped
    if sorted(a) != sorted(b):
        return None
    moved = {step for step in a if [s for s in a if s != step] == [s for s in b if s != step]}
    swapped = {x for x, y in zip(a, b, strict=True) if x != y}
    return ("out_of_order", moved or swapped) if moved or len(swapped) == 2 else None


def localisation(procedures: Path, store: Path, fps: float = UCF_FPS, split: str = "test") -> dict[str, Any]:
    """On pairs that differ by one change, how often the first difference has the right kind and overlaps its step.

    The set's steps.csv gives each step's frames, at FPS. A pair that is judged the same counts as a miss.
    """
    data, verifier = read_procedures(procedures), open_verifier(Store(store), Hardware("cpu"))
    rows = (
        row.cells
        for row in read_table(
            procedures / "steps.csv", dict.fromkeys(("video_id", "step", "start_frame", "end_frame"), ())
        )
    )
    spans = {(r["video_id"], r["step"]): (int(r["start_frame"]) / fps, int(r["end_frame"]) / fps) for r in rows}
    changes = [
        (p, _single_change(data.steps[p.first.label], data.steps[p.second.label]))
        for p in data.pairs_in(split)
        if not p.same
    ]
    cases = [(pair, *change) for pair, change in changes if change]
    verdicts = verifier.verdicts(*verifier.gather([(pair.first.video, pair.second.video) for pair, _, _ in cases]))
    right: dict[str, list[bool]] = {}
    for (pair, kind, steps), verdict in zip(cases, verdicts, strict=True):
        hit = False
        if verdict.differences and (first := verdict.differences[0]).kind == kind:
            in_a, in_b = (first.a_start_seconds, first.a_end_seconds), (first.b_start_seconds, first.b_end_seconds)
            video, (start, end) = (pair.second.video, in_b) if kind == "extra" else (pair.first.video, in_a)
            hit = any(start < spans[video, step][1] and spans[video, step][0] < end for step in steps)
        right.setdefault(kind, []).append(hit)
    by_kind = {f"{kind}_percent": 100 * float(np.mean(hits)) for kind, hits in sorted(right.items())}
    overall = 100 * sum(map(sum, right.values())) / len(cases)
    return {"pairs": len(cases), "right_percent": overall, "judged_same": sum(v.same for v in verdicts), **by_kind}


COMMANDS = (verification, verification_outcomes, heads_on_real_sets, localisation)
