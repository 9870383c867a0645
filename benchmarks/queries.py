"""What a query can ask: other languages, things left out, things in order, and things that are not there.

STORE holds the MSR-VTT 1k-A videos, and CAPTIONS is their small split. Its train and validation videos chose the
settings; ``--part test`` is the others.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from reelseek import Collection, SearchOptions
from reelseek.benchmarks.processes import scratch_folder
from reelseek.benchmarks.shares import percent
from reelseek.core.arrays import unit
from reelseek.core.tables import read_table
from reelseek.evaluate.datasets import load_dataset
from reelseek.evaluate.retrieval import caption_scores
from reelseek.fusion.captions import read_captions
from reelseek.search.chance import TYPICAL_FOOTAGE
from reelseek.search.hits import Moment
from reelseek.search.wishes import Wish
from reelseek.store.shard import Entry, Video, key_of
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter

_GIBBERISH = ("wjkd plomf trz", "mnbvcx", "aaaaaa", "qq ww ee rr", "???", "flurble snork", "98765", "dolor sit amet")
# A query, the caption words that show a video to be about it, and the thing to leave out.
_EXCLUSIONS = (
    ("a video game", "game|minecraft|gameplay", "minecraft"),
    ("a ball game", "ball|basketball|soccer|football|baseball|tennis", "basketball"),
    ("a sport", "sport|ball|basketball|soccer|football|baseball|tennis|wrestling|match", "football"),
    ("driving", "driving|drives|car|vehicle|truck|road", "race"),
    ("someone cooks", "cooking|cooks|food|kitchen|recipe", "man"),
    ("someone sings", "singing|sings|song", "woman"),
    ("a band plays music", "band|music|singing|song", "stage"),
    ("an animation", "cartoon|animated|animation", "girl"),
    ("animals", "animal|dog|cat|horse|monkey|bird|fish|lion|bear|puppy|kitten", "horse"),
    ("a pet", "pet|animal|dog|cat|puppy|kitten|hamster", "dog"),
    ("a news report", "news|reporter|anchor", "man"),
    ("children", "child|children|kid|boy|girl|baby", "baby"),
    ("a talk show", "show|interview|talking|host", "woman"),
    ("preparing food", "cooking|cooks|food|kitchen|recipe", "bowl"),
    ("a fight", "fight|fighting|wrestling|boxing|battle", "wrestling"),
    ("a speech", "speech|lecture|presentation|speaks|speaking|talking", "stage"),
)


class _Library:
    """Some of the store's videos, searched through cached text vectors."""

    def __init__(self, store: Path, captions: Path, part: str, features: str, most: int = 1000) -> None:
        self.videos, self.captions = Collection(store, device="cpu"), dict[int, list[str]]()
        listed = [c for c in read_captions(captions) if part == "all" or (c.split == "test") == (part == "test")]
        ids = self.videos.store.video_names().resolve([caption.video for caption in listed], where="the store")
        self.ids = list(dict.fromkeys(ids.values()))[:most]
        for caption in listed:
            self.captions.setdefault(key_of(ids[caption.video]), []).append(caption.text)
        self.captions = {key: self.captions[key] for key in map(key_of, self.ids)}
        self.options = SearchOptions(features=features, videos=self.ids)

    def showing(self, words: str, fewest: int) -> set[int]:
        """The videos with so many captions that hold one of the words."""
        pattern = re.compile(rf"\b({words})(s|es)?\b")
        return {key for key, texts in self.captions.items() if len(pattern.findall(" ".join(texts))) >= fewest}

    def search(self, texts: Sequence[str], k: int) -> list[list[Moment]]:
        return _moments(self.videos, [Wish.of(text, self.options) for text in texts], replace(self.options, k=k))


def _moments(videos: Collection, wishes: Sequence[Wish], options: SearchOptions) -> list[list[Moment]]:
    pipeline, texts = videos.searcher.text_pipeline(options), sorted({text for w in wishes for text in w.texts})
    vectors = dict(zip(texts, pipeline.corpus.encode(texts, keep=True), strict=True))
    return [pipeline.moments(wish, vectors, options) for wish in wishes]


def _sentences_about(things: Sequence[str], annotations: Path) -> dict[str, str]:
    """For each thing, the first short caption of MSR-VTT's training videos that names it."""
    sentences: dict[str, str] = {}
    for caption in load_dataset("msrvtt", annotations):
        words = caption.text.split()
        if caption.split == "train" and len(words) <= 8:
            for thing in set(things).intersection(words):
                sentences.setdefault(thing, caption.text)
    return sentences


def weak(
    store: Path, captions: Path, annotations: Path, part: str = "test", features: str = ""
) -> list[dict[str, Any]]:
    """How often the first hit is marked weak, for absent things and for right answers, at 100 videos and at all."""
    things = Path(__file__).with_name("things.txt").read_text().partition("\n")[2].split()
    sentences, rows = _sentences_about(things, annotations), []
    for chosen, most in ((part, 100), (part, 500), ("all", 1000))[: 3 if part == "test" else 2]:
        library = _Library(store, captions, chosen, features, most)
        shown = {thing: library.showing(thing.removesuffix("s"), 1) for thing in things}
        absent = [thing for thing in things if not shown[thing]]
        asked = {texts[3]: key for key, texts in library.captions.items()}
        for kind, texts, right in (
            ("absent thing, one word", absent, None),
            ("absent thing, in a sentence", [sentences[thing] for thing in absent if thing in sentences], None),
            ("gibberish", list(_GIBBERISH), None),
            ("right first hit, one word", things, shown),
            ("right first hit, a caption", list(asked), {text: {key} for text, key in asked.items()}),
        ):
            firsts = zip(texts, library.search(texts, 1), strict=True)
            flags = [hit.weak for text, [hit] in firsts if right is None or hit.key in right[text]]
            rows.append({"videos": len(library.ids), "queries": kind, "count": len(flags), "weak": percent(flags)})
    return rows


def exclusion(store: Path, captions: Path, part: str = "test", features: str = "") -> list[dict[str, Any]]:
    """The share of the top ten that shows the unwanted thing, and that is on topic, by two or more of its captions."""
    library, rows = _Library(store, captions, part, features), []
    for label, form in (("X", "{}"), ("X but not Y", "{} but not {}"), ("the same, read as one text", "{} not {}")):
        found = library.search([form.format(query, unwanted) for query, _, unwanted in _EXCLUSIONS], 10)
        unwanted_shown, on_topic = [], []
        for (_, topic, unwanted), moments in zip(_EXCLUSIONS, found, strict=True):
            with_unwanted, about_topic = library.showing(unwanted, 2), library.showing(topic, 2)
            unwanted_shown += [moment.key in with_unwanted for moment in moments]
            on_topic += [moment.key in about_topic for moment in moments]
        rows.append({"query": label, "unwanted": percent(unwanted_shown), "on_topic": percent(on_topic)})
    return rows


def _joined(first: Entry, second: Entry, feature: Any) -> Entry:
    frames = np.concatenate([first.frames, second.frames])
    return Entry(
        Video(f"{first.video.id}+{second.video.id}"),
        duration_seconds=first.duration_seconds + second.duration_seconds,
        frames=frames,
        seconds=np.concatenate([first.seconds, second.seconds + first.duration_seconds]),
        pooled=feature.identity.pool(frames),
    )


def order(store: Path, captions: Path, part: str = "test", features: str = "") -> dict[str, Any]:
    """Pairs of clips are joined both ways round. How often does "A, then B" rank its own way first?"""
    library = _Library(store, captions, part, features)
    pairs = list(zip(library.ids[::2], library.ids[1::2], strict=False))
    with scratch_folder() as scratch:
        target = Store(scratch, create=True)
        for feature in library.videos.store.features():
            target.define(feature.name, feature.identity)
            with ShardWriter(target.feature(feature.name)) as writer:
                for pair in pairs:
                    first, second = (feature.entry(position) for position in feature.locate(pair))
                    writer.add(_joined(first, second, feature))
                    writer.add(_joined(second, first, feature))
        joined, options = Collection(scratch, device="cpu"), SearchOptions(features=features, k=1)
        steps = [[library.captions[key_of(video)][3] for video in pair] for pair in pairs]
        wishes = [Wish("", each, []) for each in steps]
        right, among_all = [], _moments(joined, wishes, options)
        for (a, b), wish in zip(pairs, wishes, strict=True):
            [[hit]] = _moments(joined, [wish], replace(options, videos=[f"{a}+{b}", f"{b}+{a}"]))
            right.append(hit.key == key_of(f"{a}+{b}"))
    leading = [hit.key == key_of(f"{a}+{b}") for (a, b), [hit] in zip(pairs, among_all, strict=True)]
    return {"pairs": len(pairs), "right_order_wins": percent(right), "first_among_all": percent(leading)}


def languages(store: Path, translations: Path, features: str = "") -> list[dict[str, Any]]:
    """R@10 among all the store's videos. TRANSLATIONS is a table of video_id, language and caption."""
    scorer = Collection(store, device="cpu").searcher.scorer(SearchOptions(features=features))
    table = [row.cells for row in read_table(translations, {"video_id": (), "language": (), "caption": ()})]
    feature, keys, rows = next(iter(scorer.features.values())), scorer.keys(), []
    for language in dict.fromkeys(cells["language"] for cells in table):
        own = [cells for cells in table if cells["language"] == language]
        scores = caption_scores(scorer, [cells["caption"] for cells in own], keys)
        right = np.searchsorted(keys, feature.keys[feature.locate([cells["video_id"] for cells in own])])
        ranks = (scores > scores[np.arange(len(own)), right][:, None]).sum(1)
        rows.append({"language": language, "queries": len(own), "r1": percent(ranks < 1), "r10": percent(ranks < 10)})
    return rows


def typical_footage(store: Path, captions: Path) -> dict[str, Any]:
    """Write anew the mean video vectors that ``weak`` is judged with, from the train and validation videos."""
    library, lines = _Library(store, captions, "train", ""), []
    for feature in library.videos.store.features():
        mean = unit(feature.pooled(feature.locate(library.ids))).mean(0)
        lines.append(f"{json.dumps(feature.identity.encoder)}: {json.dumps([round(x, 4) for x in mean.tolist()])}")
    TYPICAL_FOOTAGE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return {"encoders": len(lines), "videos": len(library.ids)}


COMMANDS = (exclusion, languages, order, typical_footage, weak)
