"""Whether phrases find their videos, and whether words in a store harm queries about pictures."""

import random
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reelseek import Collection
from reelseek.benchmarks.processes import scratch_folder
from reelseek.benchmarks.words.material import Known, read_known
from reelseek.core.files import read_json, write_json
from reelseek.core.names import without_video_suffix
from reelseek.evaluate.datasets import load_dataset
from reelseek.fusion.words import words_of
from reelseek.search.hits import Moment
from reelseek.search.words.finder import WordFinder
from reelseek.search.words.fusing import fused
from reelseek.store.shard import key_of

_GROUPS = {
    "real speech": ("screencast", "read speech"),
    "real slides": ("slides",),
    "text to speech": ("text to speech",),
}
_SLACK_SECONDS = 2
_WORDS_A_CUE = 7


class Phrase(NamedTuple):
    """``seconds`` has each time at which it is said or shown."""

    text: str
    video: str
    seconds: list[float]


def phrases_of(known: Sequence[Known], materials: Sequence[str], split: str, count: int) -> list[Phrase]:
    """Random runs of three to six words, common ones included. One that several videos have has no right answer."""
    places: dict[tuple[str, ...], list[Phrase]] = {}
    for each in known:
        for run in each.runs:
            run = [(word, seconds) for word, seconds in run if words_of(word)]
            for length in range(3, 7):
                for first in range(len(run) - length + 1):
                    text = " ".join(word for word, _ in run[first : first + length])
                    places.setdefault(tuple(words_of(text)), []).append(Phrase(text, each.video, [run[first][1]]))
    wanted = {each.video for each in known if each.material in materials and each.split == split}
    phrases = [
        found[0]._replace(seconds=[each.seconds[0] for each in found])
        for found in places.values()
        if found[0].video in wanted and len({each.video for each in found}) == 1
    ]
    return random.Random(0).sample(phrases, min(count, len(phrases)))


def phrases(store: Path, material: Path, split: str = "test", count: int = 200) -> list[dict[str, Any]]:
    """The percentage of phrases whose video comes first, and on time. STORE has MATERIAL's videos among others."""
    videos, rows = Collection(store, device="cpu"), []
    for group, materials in _GROUPS.items():
        asked = phrases_of(read_known(material), materials, split, count)
        row: dict[str, Any] = {"material": group, "phrases": len(asked), "videos": len(videos)}
        firsts = {hit.query: hit for hit in videos.search([phrase.text for phrase in asked]) if hit.rank == 1}
        right = [(hit, phrase) for phrase in asked if (hit := firsts.get(phrase.text)) and hit.video_id == phrase.video]
        # Speech is judged by where the hit starts. A line that stays over several slides starts before the later ones.
        on_time = [
            hit
            for hit, phrase in right
            for latest in [max(hit.end_seconds, hit.start_seconds) if group == "real slides" else hit.start_seconds]
            if any(hit.start_seconds - _SLACK_SECONDS <= each <= latest + _SLACK_SECONDS for each in phrase.seconds)
        ]
        some = asked[::5]
        by_pictures = zip(videos.search([phrase.text for phrase in some], within="pictures", k=1), some, strict=True)
        row |= {"first": 100 * len(right) / len(asked), "first_and_on_time": 100 * len(on_time) / len(asked)}
        row["first_by_pictures_alone"] = 100 * sum(hit.video_id == each.video for hit, each in by_pictures) / len(some)
        rows.append(row)
    return rows


def _give_subtitles(videos: Collection, ids: Sequence[str], texts: Sequence[str], scratch: Path) -> None:
    """Deal the texts' words out among the videos, in order."""
    words, rows = " ".join(texts).split(), []
    for video_id, share in zip(ids, np.array_split(np.array(words, object), len(ids)), strict=True):
        for second, first in enumerate(range(0, len(share), _WORDS_A_CUE)):
            text = " ".join(share[first : first + _WORDS_A_CUE])
            rows.append(
                {"video_id": video_id, "start_seconds": 2 * second, "end_seconds": 2 * second + 2, "text": text}
            )
    write_json(scratch / "cues.json", rows)
    videos.import_text(scratch / "cues.json", feature="dealt", overwrite=True)


def picture_queries(store: Path, material: Path, annotations: Path) -> list[dict[str, Any]]:
    """Recall of the 1k-A captions as ever more misleading words join a copy of STORE. Pictures are searched once."""
    captions = load_dataset("msrvtt-1ka", annotations)
    asked = [(caption.text, caption.video) for caption in captions if caption.split == "test"]
    others = random.Random(0).sample([caption.text for caption in captions if caption.split == "train"], len(asked))
    with scratch_folder() as scratch:
        videos = Collection(shutil.copytree(store, scratch / "store"), device="cpu")
        id_of = {without_video_suffix(video_id): video_id for video_id in videos.ids()}
        ids = [id_of[video] for _, video in asked]
        pictures: list[list[Moment]] = []
        for hit in videos.search([text for text, _ in asked], within="pictures"):
            pictures += [[]] if hit.rank == 1 else []
            pictures[-1].append(Moment(key_of(hit.video_id), hit.start_seconds, hit.end_seconds, hit.score, hit.weak))

        def recalls(words: str, lists: Sequence[Sequence[Moment]]) -> dict[str, Any]:
            keys = [[moment.key for moment in moments] for moments in lists]
            found = {k: [key_of(each) in top[:k] for each, top in zip(ids, keys, strict=True)] for k in (1, 5, 10)}
            return {"words": words, **{f"r{k}": 100 * float(np.mean(each)) for k, each in found.items()}}

        def with_words(words: str) -> dict[str, Any]:
            finder, pairs = WordFinder.of(videos.store), zip(asked, pictures, strict=True)
            return recalls(words, [fused(text, moments, finder.find(text, 10), 10) for (text, _), moments in pairs])

        rows = [recalls("none", pictures), with_words("the material's speech and slides")]
        _give_subtitles(videos, ids, read_json(material / "other_talks.json"), scratch)
        rows.append(with_words("and two hours of other talks, as subtitles of the 1,000"))
        _give_subtitles(videos, ids, others, scratch)
        return [*rows, with_words("and other videos' captions, as subtitles of the 1,000")]


COMMANDS = (phrases, picture_queries)
