"""Videos labelled by procedure: SVIP's files (CSV, COIN-SV, Diving48-SV), or a user's own table."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reelseek.core.errors import ReelseekError
from reelseek.core.files import hash64
from reelseek.core.names import VideoNames, without_video_suffix
from reelseek.core.tables import VIDEO_HEADINGS, numbered_lines, read_table, read_text
from reelseek.fusion.captions import check_splits, split_name

_MOST_MADE_PAIRS = 1000


class Labelled(NamedTuple):
    """A procedure's label is a string: 168.1 and 168.10 differ."""

    video: str
    label: str


class Pair(NamedTuple):
    first: Labelled
    second: Labelled

    @property
    def same(self) -> bool:
        return self.first.label == self.second.label


@dataclass(frozen=True)
class Procedures:
    """Videos and pairs by split, and the steps of those procedures whose steps are known."""

    videos: dict[str, list[Labelled]]
    pairs: dict[str, list[Pair]]
    steps: dict[str, list[str]]

    @property
    def is_coin(self) -> bool:
        """COIN-SV is told by its label bank, which alone lacks the training procedures."""
        training = {video.label for video in self.videos.get("train", [])}
        return len(self.steps) > 500 and not training & self.steps.keys()

    def pairs_in(self, split: str) -> list[Pair]:
        pairs = self.pairs.get(split_name(split), [])
        if len({pair.same for pair in pairs}) < 2:
            raise ReelseekError(
                f"The {split} split needs both matching and differing pairs, and has {len(pairs)} pairs."
            )
        return pairs

    def with_validation(self) -> "Procedures":
        """Without a validation split, hold out a fifth of the training procedures, by whole tasks where it can."""
        if self.pairs.get("val"):
            return self
        videos = self.videos.get("train", [])
        labels = sorted({video.label for video in videos}, key=lambda label: (hash64(task_of(label).encode()), label))
        if len(labels) < 4:
            raise ReelseekError(
                f"Training needs at least 4 procedures, 2 of them to validate on, and has {len(labels)}."
            )
        held = set(labels[: max(len(labels) // 5, 2)])
        train, val = ([video for video in videos if (video.label in held) == wanted] for wanted in (False, True))
        pairs = [pair for pair in self.pairs.get("train", []) if pair.first.label not in held]
        return Procedures(
            self.videos | {"train": train, "val": val},
            self.pairs | {"train": pairs, "val": make_pairs(val)},
            self.steps,
        )


def task_of(label: str) -> str:
    """Labels are ``task.procedure``. Without a dot, all belong to one task."""
    return label.rpartition(".")[0]


def stored_name(video: Labelled, names: VideoNames) -> str:
    """In CSV one file name recurs under many labels, each label a folder."""
    in_folder = f"{video.label}/{video.video}"
    return in_folder if names.candidates(in_folder) else video.video


def read_procedures(source: Path) -> Procedures:
    if not source.is_dir():
        return _from_table(source)
    files = {path.name.lower(): path for path in source.iterdir()}
    videos, pairs = {}, {}
    for split in ("train", "val", "test"):
        if path := files.get(f"{split}_pairs.txt"):
            pairs[split] = [Pair(_labelled(*fields[:2]), _labelled(*fields[2:])) for fields in svip_rows(path, 4)]
            videos[split] = list(dict.fromkeys(itertools.chain(*pairs[split])))
        if path := files.get(f"{split}_split.txt"):
            listed = [_labelled(*fields) for fields in svip_rows(path, 2) if not fields[0].startswith("._")]
            videos[split] = list(dict.fromkeys([*listed, *videos.get(split, [])]))
            pairs[split] = pairs.get(split) or make_pairs(videos[split])
    if not videos:
        raise ReelseekError(f"'{source}' holds no train_split.txt, test_pairs.txt or the like.")
    return Procedures(videos, pairs, _read_steps(files["label_bank.json"]) if "label_bank.json" in files else {})


def _labelled(video: str, label: str) -> Labelled:
    """CSV's split lists say ``person.MP4`` where its pair lists say ``label/person``."""
    return Labelled(without_video_suffix(video).removeprefix(f"{label}/"), label)


def svip_rows(path: Path, count: int) -> Iterator[list[str]]:
    """Rows of videos and labels in turn. A title or header before the first row is passed over."""
    started = False
    for place, line in numbered_lines(path):
        splits = ([f.strip('" ') for f in re.split(gap, line) if f.strip('" ')] for gap in (r"[\t,;]", r"\s+"))
        fields = next((fields for fields in splits if len(fields) == count), [])
        is_header = bool(fields) and bool(re.match(r"label|procedure", fields[1], re.IGNORECASE))
        if not started and (not fields or is_header or line.startswith("#")):
            continue
        if not fields:
            raise ReelseekError(f"{place}: expected {count} fields: {' '.join(['video label'] * (count // 2))}.")
        started = True
        yield fields
    if not started:
        raise ReelseekError(f"'{path}' has no rows of {' '.join(['video label'] * (count // 2))}.")


def _read_steps(path: Path) -> dict[str, list[str]]:
    try:
        return {label: [str(step) for step in steps] for label, steps in json.loads(read_text(path)).items()}
    except (ValueError, AttributeError, TypeError) as error:
        raise ReelseekError(f"'{path}' should map each label to a list of steps: {error}.") from error


def _from_table(path: Path) -> Procedures:
    """Without a split column, every video serves for training and for testing alike."""
    rows = read_table(path, {"video_id": VIDEO_HEADINGS, "procedure": ("label", "class")}, {"split": (), "task": ()})
    has_splits = any(row.cells["split"] for row in rows)
    videos: dict[str, list[Labelled]] = {}
    spellings: dict[str, str] = {}
    for row in rows:
        cells = row.cells
        if not (cells["video_id"] and cells["procedure"] and (cells["split"] or not has_splits)):
            raise ReelseekError(f"{row.place}: the video, its procedure or its split is empty.")
        label = f"{cells['task']}.{cells['procedure']}" if cells["task"] else cells["procedure"]
        label = spellings.setdefault(label.casefold(), label)
        videos.setdefault(split_name(cells["split"] or "train"), []).append(Labelled(cells["video_id"], label))
    check_splits((video.video, split) for split, members in videos.items() for video in members)
    videos = {split: list(dict.fromkeys(members)) for split, members in videos.items()}
    videos = videos if has_splits else {"train": videos.get("train", []), "test": videos.get("train", [])}
    return Procedures(videos, {split: make_pairs(members) for split, members in videos.items()}, {})


def make_pairs(videos: Sequence[Labelled]) -> list[Pair]:
    """Seeded pairs: matching ones, and differing ones within a task where a task has several procedures."""
    random = np.random.default_rng(0)

    def drawn(groups: Mapping[str, list[Labelled]], same: bool) -> list[Pair]:
        pairs = []
        for members in groups.values():
            every = itertools.combinations(range(len(members)), 2)
            chosen = (
                every
                if len(members) <= 60
                else {tuple(sorted(two)) for two in random.integers(len(members), size=(2000, 2)).tolist()}
            )
            pairs += [p for p in (Pair(members[a], members[b]) for a, b in sorted(chosen) if a != b) if p.same == same]
        return [pairs[number] for number in random.permutation(len(pairs))[:_MOST_MADE_PAIRS]]

    by_label: dict[str, list[Labelled]] = {}
    by_task: dict[str, list[Labelled]] = {}
    for video in videos:
        by_label.setdefault(video.label, []).append(video)
        by_task.setdefault(task_of(video.label), []).append(video)
    return drawn(by_label, True) + (drawn(by_task, False) or drawn({"": list(videos)}, False))
