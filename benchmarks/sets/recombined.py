"""Constructed procedures in SVIP's files: real steps, recombined. The splits share no task and no performer."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reelseek.benchmarks.sets.ffmpeg import ffmpeg
from reelseek.benchmarks.sets.recorded import files_in
from reelseek.core.arrays import Array, offsets_of
from reelseek.core.files import write_json
from reelseek.core.tables import write_csv
from reelseek.extract.media.writing import write_video
from reelseek.verify.procedures import Labelled, Pair, task_of

UCF_FPS = 6
_UCF_WIDTH, _UCF_HEIGHT, _UCF_SECONDS = 160, 120, 4
_UCF_ACTIONS = (
    "ApplyEyeMakeup",
    "ApplyLipstick",
    "Archery",
    "BabyCrawling",
    "BalanceBeam",
    "BandMarching",
    "BaseballPitch",
    "Basketball",
    "BasketballDunk",
)
_SALADS_EVERY = 8

Performances = Mapping[str, Mapping[str, Array]]
"""The frames of each step, by performer."""


class _Split(NamedTuple):
    """``videos`` is for each procedure."""

    performers: Sequence[str]
    tasks: int
    videos: int
    pairs: int


def _variants(names: Sequence[str], length: int, random: np.random.Generator) -> list[list[str]]:
    """A task's procedures: some steps; two neighbours swapped; two others swapped; one dropped; one added."""
    extra, *steps = random.permutation(names)[: length + 1].tolist()

    def swapped(gap: int) -> list[str]:
        first, order = random.integers(length - gap), list(steps)
        order[first], order[first + gap] = order[first + gap], order[first]
        return order

    dropped, added = random.integers(length), random.integers(length + 1)
    shorter, longer = steps[:dropped] + steps[dropped + 1 :], [*steps[:added], extra, *steps[added:]]
    return [steps, swapped(1), swapped(2), shorter, longer]


def _pairs(performers: Mapping[Labelled, str], count: int, random: np.random.Generator, *, train: bool) -> list[Pair]:
    """Of one task and two performers. Half match or, as in SVIP's training lists, all."""
    every = [
        Pair(a, b)
        for a, b in itertools.permutations(performers, 2)
        if task_of(a.label) == task_of(b.label) and performers[a] != performers[b]
    ]
    every = [every[number] for number in random.permutation(len(every))]
    matching, differing = [pair for pair in every if pair.same], [pair for pair in every if not pair.same]
    return matching[:count] if train else matching[: count // 2] + differing[: count // 2]


def _write_lines(path: Path, rows: Sequence[Sequence[str]]) -> None:
    path.write_text("".join(" ".join(row) + "\n" for row in rows))


def _recombined(
    real: Performances, splits: Mapping[str, _Split], length: int, out: Path, shortest: int | None = None
) -> Iterator[tuple[str, Array]]:
    """Yield each video's name and frames, and write the lists. With ``shortest``, a step is a random part of itself."""
    random, tasks, names = np.random.default_rng(0), itertools.count(1), sorted(set().union(*real.values()))
    bank, table = {}, []

    def part_of(frames: Array) -> Array:
        count = random.integers(min(shortest or len(frames), len(frames)), len(frames) + 1)
        first = random.integers(len(frames) - count + 1)
        return frames[first : first + count]

    out.mkdir(parents=True)
    for split, sizes in splits.items():
        performers = {}
        for task in itertools.islice(tasks, sizes.tasks):
            for variant, steps in enumerate(_variants(names, length, random), 1):
                bank[f"{task}.{variant}"] = steps
                able = [each for each in sizes.performers if real.get(each, {}).keys() >= set(steps)]
                for performer in random.permutation(able)[: sizes.videos].tolist():
                    video, parts = f"t{task}p{variant}_{performer}", [part_of(real[performer][step]) for step in steps]
                    performers[Labelled(video, f"{task}.{variant}")] = performer
                    spans = itertools.pairwise(offsets_of([len(part) for part in parts]).tolist())
                    for step, (start, end) in zip(steps, spans, strict=True):
                        table.append({"video_id": video, "step": step, "start_frame": start, "end_frame": end})
                    yield video, np.concatenate(parts)
        pairs = _pairs(performers, sizes.pairs, random, train=split == "train")
        _write_lines(out / f"{split}_split.txt", list(performers))
        _write_lines(out / f"{split}_pairs.txt", [(*pair.first, *pair.second) for pair in pairs])
    write_json(out / "label_bank.json", bank)
    write_csv(out / "steps.csv", table)


def _salad_steps(path: Path) -> dict[str, Array]:
    """Each step's longest doing. Label 0 is the time between steps."""
    from scipy.io import loadmat

    recording = loadmat(path)
    labels = recording["Y"].ravel()
    runs = sorted(np.split(np.arange(len(labels)), np.flatnonzero(np.diff(labels)) + 1), key=len)
    longest = {labels[run[0]]: run[::_SALADS_EVERY] for run in runs}
    return {f"step{label:02}": recording["A"][rows] for label, rows in longest.items() if label and len(rows) >= 2}


def salads_set(source: Path, out: Path) -> dict[str, Any]:
    """Procedures of eight steps of 50 Salads, as features. SOURCE is a checkout of bityangke/AP_TCN."""
    files = files_in(source, "features/50Salads/SpatialCNN_mid/Split_1/rgb-*.avi.mat")
    real = {path.name.removeprefix("rgb-").removesuffix(".avi.mat"): _salad_steps(path) for path in files}
    # These five people are the ones that the features' network never saw.
    val, test = ([f"{person}-{take}" for person in people for take in "12"] for people in (("03", "06"), (14, 19, 22)))
    train = [name for name in real if name not in val + test]
    splits = {"train": _Split(train, 12, 8, 1680), "val": _Split(val, 7, 4, 400), "test": _Split(test, 10, 6, 1000)}
    arrays: dict[str, Any] = {video: rows.astype(np.float16) for video, rows in _recombined(real, splits, 8, out)}
    np.savez(out / "features.npz", allow_pickle=False, **arrays)
    return {"videos": len(arrays)}


def _small_frames(clip: Path) -> Array:
    shrinking = f"fps={UCF_FPS},scale={_UCF_WIDTH}:{_UCF_HEIGHT}"
    raw = ffmpeg("-t", _UCF_SECONDS, "-i", clip, "-vf", shrinking, "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    return np.frombuffer(raw, np.uint8).reshape(-1, _UCF_HEIGHT, _UCF_WIDTH, 3)


def ucf_set(source: Path, out: Path) -> dict[str, Any]:
    """Procedures of five actions, each 1 to 4 s of a clip, as videos. SOURCE is UCF101, with a folder an action."""
    real: dict[str, dict[str, Array]] = {}
    for action in _UCF_ACTIONS:
        for clip in files_in(source, f"{action}/v_{action}_g*_c01.avi"):
            real.setdefault(clip.name.split("_")[2], {})[action] = _small_frames(clip)
    groups = [f"g{number:02}" for number in range(1, 26)]
    splits = {
        "train": _Split(groups[11:], 5, 6, 375),
        "val": _Split(groups[7:11], 2, 4, 120),
        "test": _Split(groups[:7], 5, 5, 500),
    }
    for video, frames in _recombined(real, splits, 5, out, shortest=UCF_FPS):
        write_video(out / f"videos/{video}.mp4", frames, UCF_FPS)
    return {"videos": len(list(out.glob("videos/*")))}


COMMANDS = (salads_set, ucf_set)
