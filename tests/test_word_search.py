"""Finding timed text, its index, and the rule that merges its hits with the pictures'."""

import errno
import json
import random

import pytest

from reelseek import Data, TrainOptions
from reelseek.search.hits import Moment
from reelseek.search.words import upkeep
from reelseek.search.words.finder import Match, WordFinder
from reelseek.search.words.fusing import fused
from reelseek.store.feature import keys_of

LECTURES = {
    "cells": [(0, 3, "Today we look at the"), (3, 6, "mitochondria, which power"), (6, 9, "every living cell.")],
    "graphs": [(0, 2, "Running a depth-first search"), (60, 62, "we look for cycles"), (120, 122, "a search again")],
    "zh": [(5, 8, "今天我们学习机器"), (8, 11, "学习的基本概念")],
    "th": [(1, 2, "วันนี้เราจะเรียนภาษาไทย")],
    "de": [(4, 5, "Die Häuser in der Straße", "de")],
    "sql": [(7, 8, "SELECT NEAR(a b) OR terms:x AND NOT c*")],
}


@pytest.fixture
def put_text(videos, tmp_path):
    def put_text(by_video, feature="said", **options):
        names = ("video_id", "start_seconds", "end_seconds", "text", "track")
        rows = [dict(zip(names, (video, *cue, ""), strict=False)) for video in by_video for cue in by_video[video]]
        (tmp_path / "cues.json").write_text(json.dumps(rows))
        videos.import_text(tmp_path / "cues.json", feature=feature, **options)

    return put_text


@pytest.fixture
def find(videos):
    def find(text, k=10, **options):
        ids = list(videos.store.videos())
        id_of = dict(zip(keys_of(ids).tolist(), ids, strict=True))
        matches = WordFinder.of(videos.store).find(text, k, **options)
        return [(id_of[match.key], match.start, match.end) for match in matches]

    return find


def test_queries_find_their_cues(put_text, find, videos):
    put_text(LECTURES)
    for query, expected in {
        "MITOCHONDRIA": [("cells", 3, 6)],
        "which powers every living": [("cells", 3, 9)],
        "runs depth first searches": [("graphs", 0, 2)],
        "mitocondria which power": [("cells", 3, 6)],
        "todday we look at the": [("cells", 0, 3)],
        '"we look for"': [("graphs", 60, 62)],
        "“look at” cycles": [("cells", 0, 3)],
        '"look we"': [],
        "机器学习": [("zh", 5, 11)],
        "ภาษาไทย": [("th", 1, 2)],
        "haus": [("de", 4, 5)],
        "strasse": [("de", 4, 5)],
        "NOT c*": [("sql", 7, 8)],
        'terms:x" AND (': [("sql", 7, 8)],
        "a dog in the snow": [],
        "mito*": [],
        '*?"': [],
    }.items():
        assert find(query) == expected, query
    [match] = WordFinder.of(videos.store).find("机器学习", 1)
    assert match.words == "今天我们学习机器学习的基本概念"
    assert sorted(find("search", every=True)) == [("graphs", 0, 2), ("graphs", 120, 122)]
    assert find("we look", keys=keys_of(["graphs"])) == [("graphs", 60, 62)]


def test_any_phrase_of_a_long_recording_is_found_at_its_time(put_text, find):
    chance = random.Random(0)
    words = ["".join(chance.choices("bcdfghjklmnpqrtvw", k=chance.randint(2, 9))) for _ in range(1500)]
    put_text({"talk": [(number, number + 1, word) for number, word in enumerate(words)]})
    for first in range(0, 1450, 17):
        stop = first + chance.choice([3, 6, 40])
        assert find(f'"{" ".join(words[first:stop])}"') == [("talk", first, stop)]


def test_a_video_that_repeats_a_word_does_not_crowd_out_the_others(put_text, find):
    others = {f"v{number}": [(0, 1, "one graph among many other words")] for number in range(4)}
    put_text({"chatty": [(60 * number, 60 * number + 1, "graph graph") for number in range(99)], **others})
    assert sorted(video for video, _, _ in find("graph", k=5)) == ["chatty", *others]


def test_the_index_follows_the_store(put_text, find, videos):
    def layers():
        return set(videos.store.word_index_folder("said").glob("*"))

    put_text(LECTURES)
    find("cell")
    [first] = layers()
    put_text({"de": [(0, 1, "replaced")]}, overwrite=True)
    assert (find("strasse"), find("replaced")) == ([], [("de", 0, 1)])
    assert first in layers()
    assert len(layers()) == 2

    for file in first.glob("*.term"):
        file.write_bytes(b"damaged")
    assert find("mitochondria") == [("cells", 3, 6)]

    videos.remove("cells")
    assert find("mitochondria") == []
    videos.compact()
    assert not layers()


def test_a_store_that_cannot_be_written_to_is_searched(put_text, find, videos, monkeypatch):
    def write_elsewhere(folder, *rest):
        if videos.store.owns(folder):
            raise OSError(errno.EROFS, "Read-only file system")
        return write_derived(folder, *rest)

    def files():
        return {path: path.stat().st_mtime_ns for path in videos.path.rglob("*")}

    put_text(LECTURES)
    find("cell")
    put_text({"new": [(0, 1, "another cell")]})
    before, write_derived = files(), upkeep.write_derived
    monkeypatch.setattr(upkeep, "write_derived", write_elsewhere)
    assert sorted(find("cell")) == [("cells", 6, 9), ("new", 0, 1)]
    assert files() == before


def test_only_sure_words_displace_a_sure_picture():
    def order(text, strength, key=9, weak=False):
        pictures = [Moment(number, 0, 5, 1 / number, weak) for number in (1, 2, 3)]
        moments = fused(text, pictures, [Match(key, 20, 22, "said", strength)], 3)
        return [(moment.key, moment.start, moment.words) for moment in moments]

    first, second, third, said = (1, 0, None), (2, 0, None), (3, 0, None), (9, 20, "said")
    assert order("q", 1.0) == [said, first, second]
    assert order("q", 0.6) == [first, said, second]
    assert order("q", 0.2) == [first, second, third]
    assert order("q", 0.4, weak=True) == [said, first, second]
    assert order("q", 1.0, key=3) == [(3, 20, "said"), first, second]
    assert order("q", 0.2, key=1) == [first, second, third]
    assert order('"q"', 1.0) == [said]


def test_a_head_learns_from_what_is_said(videos, captioned, put_text):
    def recall(name, features):
        options = TrainOptions(features=features, epochs=8, batch_size=16, learning_rate=3e-3)
        videos.train(Data(captions=captioned), head="laff", name=name, options=options)
        return videos.evaluate(Data(captions=captioned), model=name).text_to_video.r1

    # The pictures show only the thing, and every twentieth video has no words.
    put_text({f"v{number}": [(0, 2, f"now action{number // 4 % 6}")] for number in range(120) if number % 20})
    assert recall("deaf", ["words"]) < 30
    assert recall("hearing", ["said", "words"]) > 60
    assert videos.search("thing1 action1", model="hearing", k=1)[0].video_id in {f"v{n}" for n in range(5, 120, 24)}
    videos.compact()
    assert videos.store.index_folder("model-hearing").exists()
