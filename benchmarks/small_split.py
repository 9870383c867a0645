"""The small split: the 20,000 captions of MSR-VTT's 1k-A videos, divided so that training fits a small machine."""

import hashlib
from collections import Counter
from pathlib import Path

from reelseek.benchmarks.processes import scratch_folder
from reelseek.core.files import refuse_to_replace
from reelseek.core.tables import read_table, write_csv
from reelseek.evaluate.annotation_files import AnnotationFiles
from reelseek.evaluate.datasets import load_dataset

_SIZES = {"train": 450, "val": 50, "test": 500}


def _sources(annotations: Path) -> dict[str, str]:
    """The address of the YouTube video that each clip was cut from."""
    with scratch_folder() as scratch:
        files = AnnotationFiles(annotations, scratch)
        if not (path := files.first("test_videodatainfo.json")):
            raise files.lacks("MSR-VTT's test_videodatainfo.json")
        return {row.cells["video_id"]: row.cells["url"] for row in read_table(path, {"video_id": (), "url": ()})}


def small_split(
    annotations: Path, target: Path, salt: str = "", test_every: int = 1, train_every: int = 1
) -> dict[str, int]:
    """Write the small split's captions table. Clips of one source stay together. Each SALT gives another split.

    TEST_EVERY keeps one in so many of each test video's captions, and TRAIN_EVERY of the other videos'.
    """
    refuse_to_replace(target, overwrite=False)
    sources, clips_of = _sources(annotations), dict[str, list[str]]()
    for caption in load_dataset("msrvtt-1ka", annotations):
        if caption.split == "test":
            clips_of.setdefault(sources[caption.video], []).append(caption.video)
    split_of, sizes = dict[str, str](), Counter[str]()
    for source in sorted(clips_of, key=lambda source: hashlib.sha1((salt + source).encode()).digest()):
        split = next(split for split, size in _SIZES.items() if sizes[split] < size)
        split_of |= dict.fromkeys(clips_of[source], split)
        sizes[split] += len(clips_of[source])
    texts_of: dict[str, list[str]] = {video: [] for video in sorted(split_of)}
    for caption in load_dataset("msrvtt", annotations):
        if caption.video in texts_of:
            texts_of[caption.video].append(caption.text)
    rows = [
        {"video_id": video, "caption": text, "split": split_of[video]}
        for video, texts in texts_of.items()
        for text in texts[:: test_every if split_of[video] == "test" else train_every]
    ]
    write_csv(target, rows)
    return {**sizes, "captions": len(rows)}


COMMANDS = (small_split,)
