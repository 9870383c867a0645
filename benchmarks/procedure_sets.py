"""The real recordings that verification is measured on, as references and attempts, each set in two parts.

Settings are chosen on the ``tuning`` part alone. The ``held-out`` part shares no take, person or recipe with it.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.tables import read_table
from reelseek.store.feature import Feature
from reelseek.store.shard import Entry, Video
from reelseek.verify.procedures import Labelled, Pair, read_procedures

Part = Literal["tuning", "held-out"]
RealSet = Literal["handwash", "captaincook", "jigsaws"]
Step = tuple[str, float, float]

_TAKES = {"tuning": (2, 3, 4, 5), "held-out": (6, 7, 8, 9, 10)}
_HANDWASH_STEPS = (2, 4, 5, 7, 9, 11)
_RECIPES = {"tuning": ("Pinwheels", "Butter Corn Cup"), "held-out": ("Cucumber Raita", "Scrambled Eggs")}
_SURGEONS = {"tuning": "BDFH", "held-out": "CEGI"}
_MOST_TRIALS = 20


@dataclass(frozen=True)
class Recording:
    """``kind`` is ``right``, or what is wrong with it."""

    entry: Entry
    steps: list[Step]
    kind: str = "right"


@dataclass(frozen=True)
class Trial:
    """No attempt shares footage with a reference."""

    references: Sequence[Recording]
    attempts: Sequence[Recording]


def joined(name: str, parts: Sequence[tuple[str, Array]], fps: float, kind: str = "right") -> Recording:
    """A recording constructed from the frames of named steps."""
    frames = np.concatenate([rows for _, rows in parts])
    edges = (np.cumsum([0, *(len(rows) for _, rows in parts)]) / fps).tolist()
    entry = Entry(Video(name), duration_seconds=edges[-1], frames=frames, seconds=np.arange(len(frames)) / fps)
    return Recording(entry, [(step, edges[n], edges[n + 1]) for n, (step, _) in enumerate(parts)], kind)


def without_step(recording: Recording, step: str) -> Recording:
    """With every doing of a step cut out."""
    entry = recording.entry
    kept = np.ones(len(entry.frames), bool)
    for name, start, end in recording.steps:
        if name == step:
            kept[(start <= entry.seconds) & (entry.seconds < end)] = False
    return joined(entry.video.id, [("", entry.frames[kept])], len(kept) / entry.duration_seconds, "missing")


def faulty_orders(count: int) -> Iterator[tuple[str, list[int]]]:
    """Each step dropped, and each two neighbours swapped."""
    for step in range(count):
        yield "missing", [other for other in range(count) if other != step]
    for step in range(count - 1):
        yield "swapped", [*range(step), step + 1, step, *range(step + 2, count)]


def entry_named(feature: Feature, name: str) -> Entry:
    return feature.entry(int(feature.locate([name])[0]))


def handwash(feature: Feature, part: Part, references: int, *, uneven: bool) -> list[Trial]:
    """Real takes with constructed faults. If ``uneven``, each step is cut to between 60% and all of its 5 seconds."""
    random = np.random.default_rng(0)

    def recording(take: int, order: Sequence[int], kind: str = "right") -> Recording:
        parts = []
        for step in (_HANDWASH_STEPS[number] for number in order):
            rows = entry_named(feature, f"take{take:02}_step{step:02}").frames
            length = random.integers(round(0.6 * len(rows)), len(rows) + 1) if uneven else len(rows)
            first = random.integers(len(rows) - length + 1)
            parts.append((f"step{step:02}", rows[first : first + length]))
        return joined(f"take{take:02}", parts, len(rows) / 5, kind)

    whole, trials = list(range(len(_HANDWASH_STEPS))), []
    orders = [("right", whole)] * (4 if uneven else 1) + list(faulty_orders(len(whole)))
    for chosen in itertools.combinations(_TAKES[part], references):
        others = [take for take in _TAKES[part] if take not in chosen]
        attempts = [recording(take, order, kind) for take in others for kind, order in orders]
        trials.append(Trial([recording(take, whole) for take in chosen], attempts))
    return trials


def recordings_in(data: Path, feature: Feature, column: str, wanted: Sequence[str], kind: str) -> list[Recording]:
    """Those of ``recordings.csv`` with a wanted value in ``column``. The column ``kind`` gives their kind."""
    steps: dict[str, list[Step]] = {}
    for row in read_table(data / "steps.csv", dict.fromkeys(("video_id", "step", "start_seconds", "end_seconds"), ())):
        start, end = row.seconds("start_seconds"), row.seconds("end_seconds")
        if start is not None and end is not None and end > start:
            steps.setdefault(row.cells["video_id"], []).append((row.cells["step"], start, end))
    rows = [row.cells for row in read_table(data / "recordings.csv", dict.fromkeys(("video_id", column, kind), ()))]
    return [
        Recording(entry_named(feature, row["video_id"]), steps[row["video_id"]], row[kind].replace("correct", "right"))
        for row in rows
        if row[column] in wanted
    ]


def captaincook(data: Path, feature: Feature, part: Part, references: int) -> list[Trial]:
    """Real faults: a step missing or out of order. Recordings with only other mistakes are left out."""
    trials = []
    for recipe in _RECIPES[part]:
        recordings = [each for each in recordings_in(data, feature, "task", [recipe], "label") if each.kind != "other"]
        correct = [number for number, each in enumerate(recordings) if each.kind == "right"]
        for chosen in _some(list(itertools.combinations(correct, references))):
            attempts = [each for number, each in enumerate(recordings) if number not in chosen]
            trials.append(Trial([recordings[number] for number in chosen], attempts))
    return trials


def jigsaws(data: Path, feature: Feature, part: Part) -> list[list[Recording]]:
    """Each person's recordings. Their kind is their list of gestures."""
    return [recordings_in(data, feature, "person", [person], "procedure") for person in _SURGEONS[part]]


def labelled_pairs(kind: RealSet, data: Path, feature: Feature, part: Part) -> tuple[dict[Labelled, Array], list[Pair]]:
    """A set as SVIP's heads take it: each video's frames, and the pairs of a reference and an attempt."""
    if kind == "jigsaws":
        recordings = itertools.chain.from_iterable(jigsaws(data, feature, part))
        frames = {Labelled(each.entry.video.id, each.kind): each.entry.frames for each in recordings}
        return frames, [Pair(first, second) for first, second in itertools.combinations(frames, 2)]
    frames, pairs = {}, []
    is_cooking = kind == "captaincook"
    for trial in captaincook(data, feature, part, 1) if is_cooking else handwash(feature, part, 1, uneven=False):
        videos = []
        for recording in (*trial.references, *trial.attempts):
            name, order = recording.entry.video.id, "-".join(step for step, _, _ in recording.steps)
            if is_cooking:  # Each wrong recording is a procedure of its own.
                videos.append(
                    Labelled(name, f"{name.partition('_')[0]}.{'right' if recording.kind == 'right' else name}")
                )
            else:
                videos.append(Labelled(f"{name}-{order}", order))
            frames[videos[-1]] = recording.entry.frames
        pairs += [Pair(videos[0], attempt) for attempt in videos[1:]]
    return frames, pairs


def steps_of_set(data: Path, feature: Feature, part: Part) -> list[tuple[str, Array]]:
    """The frames of one step after another, from the set in ``data``. A step has two frames or more."""
    if not (data / "steps.csv").exists():
        clips = [f"take{take:02}_step{step:02}" for take in _TAKES[part] for step in _HANDWASH_STEPS]
        return [(clip, entry_named(feature, clip).frames) for clip in clips]
    if not (data / "recordings.csv").exists():
        return _cut_steps(data, feature, "test" if part == "held-out" else "train")
    steps = []
    for recording in recordings_in(data, feature, "task", _RECIPES[part], "label"):
        for name, start, end in recording.steps:
            first, stop = np.searchsorted(recording.entry.seconds, [start, end])
            steps.append((name, recording.entry.frames[first:stop]))
    return [(name, rows) for name, rows in steps if len(rows) >= 2]


def _cut_steps(data: Path, feature: Feature, split: str) -> list[tuple[str, Array]]:
    """One recording of each procedure in a set of SVIP's form, whose ``steps.csv`` counts frames."""
    videos = {video.label: video.video for video in read_procedures(data).videos[split]}
    table = [row.cells for row in read_table(data / "steps.csv", dict.fromkeys(("video_id", "step", "end_frame"), ()))]
    steps = []
    for video in videos.values():
        own, entry = [row for row in table if row["video_id"] == video], entry_named(feature, video)
        ends = np.array([int(row["end_frame"]) for row in own])
        parts = np.split(
            entry.frames, np.searchsorted(entry.seconds, ends[:-1] * entry.duration_seconds / ends[-1] - 1e-3)
        )
        steps += [(row["step"], rows) for row, rows in zip(own, parts, strict=True) if len(rows) >= 2]
    return steps


def _some(choices: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    return [choices[number] for number in np.random.default_rng(0).permutation(len(choices))[:_MOST_TRIALS]]
