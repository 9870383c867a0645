"""Captioned videos, and their splits."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError, abridge, unknown
from reelseek.core.files import hash64
from reelseek.core.tables import (
    END_HEADINGS,
    SPLIT_HEADINGS,
    START_HEADINGS,
    VIDEO_HEADINGS,
    Row,
    Table,
    read_table,
    table_name,
)
from reelseek.store.feature import Feature
from reelseek.store.store import Store

_CAPTION_HEADINGS = ("captions", "sentence", "sentences", "text", "description", "query", "enCap")
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class Caption(NamedTuple):
    """``split`` is ``train``, ``val``, ``test``, or ``""`` where the data has no splits."""

    video: str
    text: str
    split: str = ""


def split_name(word: str) -> str:
    if word.lower() not in _SPLITS:
        raise unknown("split", word, set(_SPLITS.values()))
    return _SPLITS[word.lower()]


def read_captions(table: Table) -> list[Caption]:
    """From a table's file, or from a pandas DataFrame."""
    optional = {"split": SPLIT_HEADINGS, "start_seconds": START_HEADINGS, "end_seconds": END_HEADINGS}
    rows = read_table(table, {"video_id": VIDEO_HEADINGS, "caption": _CAPTION_HEADINGS}, optional)
    if _describe_moments(rows):
        raise ReelseekError(
            f"{table_name(table)} gives captions a start and an end, so it describes moments, not whole videos. "
            "Score it with `reelseek evaluate --moments FILE`, or remove those columns."
        )
    needed = ["video_id", "caption", "split"] if any(row.cells["split"] for row in rows) else ["video_id", "caption"]
    captions = []
    for row in rows:
        video, text, split = row.cells["video_id"], row.cells["caption"], row.cells["split"]
        if empty := next((name for name in needed if not row.cells[name]), ""):
            raise ReelseekError(f"{row.place}: the {empty} is empty.")
        if split and split.lower() not in _SPLITS:
            raise ReelseekError(f"{row.place}: the split is '{split}', not train, val or test.")
        captions.append(Caption(video, " ".join(text.split()), split and split_name(split)))
    if not captions:
        raise ReelseekError(f"No captions in {table_name(table)}.")
    check_splits((caption.video, caption.split) for caption in captions)
    return captions


def _describe_moments(rows: Sequence[Row]) -> bool:
    return any(row.cells["start_seconds"] and row.cells["end_seconds"] for row in rows)


def check_splits(pairs: Iterable[tuple[str, str]]) -> None:
    split_of: dict[str, str] = {}
    for video, split in pairs:
        if split_of.setdefault(video, split) != split:
            raise ReelseekError(f"Video '{video}' is in two splits, {split_of[video]} and {split}.")


def with_validation(captions: Sequence[Caption]) -> list[Caption]:
    """Make the missing splits, by video: a tenth for validation and, if there were no splits, a tenth for test."""
    present = {caption.split for caption in captions}
    if "val" in present:
        return list(captions)
    videos = sorted({c.video for c in captions if c.split in ("", "train")}, key=lambda name: hash64(name.encode()))
    share = max(len(videos) // 10, 2)
    moved = dict.fromkeys(videos[:share], "val")
    if "" in present and len(videos) >= 20:
        moved |= dict.fromkeys(videos[share : 2 * share], "test")
    return [caption._replace(split=moved.get(caption.video, caption.split or "train")) for caption in captions]


@dataclass(frozen=True)
class CaptionSet:
    """Captions matched to stored videos. ``video_of`` gives each caption's place among ``keys`` and ``ids``."""

    texts: list[str]
    video_of: Array
    keys: Array
    ids: list[str]

    @classmethod
    def of(cls, captions: Sequence[Caption], features: Sequence[Feature]) -> "CaptionSet":
        """A video that any of the features of vectors lacks is an error that names it."""
        first, *others = features
        positions, video_of = np.unique(first.locate([caption.video for caption in captions]), return_inverse=True)
        ids = first.ids(positions)
        for feature in (feature for feature in others if not feature.identity.is_text):
            if lacking := [ids[number] for number in np.flatnonzero(feature.find(first.keys[positions]) < 0)]:
                raise ReelseekError(f"The store's feature '{feature.name}' lacks {abridge(lacking)}.")
        return cls([caption.text for caption in captions], video_of, first.keys[positions], ids)

    def to_json(self) -> list[object]:
        return [self.texts, self.ids, self.video_of.tolist()]


def keep_stored(captions: Sequence[Caption], store: Store) -> list[Caption]:
    """Drop the captions of videos that have no vectors, as when a dataset's links have died."""
    features = store.features()
    videos = {caption.video for caption in captions}
    stored = {video for video in videos if any(feature.names.candidates(video) for feature in features)}
    if not stored:
        raise ReelseekError("None of the captioned videos is in the store.")
    if len(stored) < len(videos):
        logging.getLogger("reelseek").warning(
            "Left out %d videos that are not in the store.", len(videos) - len(stored)
        )
    return [caption for caption in captions if caption.video in stored]
