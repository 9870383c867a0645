"""What a query can ask beyond one thing, and what the answer admits."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from test_search import found
from toy import COLOURS_FEATURE, Words, colour_video, word_vector

from reelseek import ReelseekError
from reelseek.store.writer import ShardWriter

WIDE = "wide=python:test_queries:WideWords"


class WideWords(Words):
    """Wide enough that two words have next to nothing in common."""

    dim = 512

    def encode_text(self, texts):
        return np.array([meaning(text) for text in texts])


def meaning(text):
    return sum(word_vector(word, WideWords.dim) for word in text.split())


def showing(*scenes):
    """Four seconds of each scene, which is some words."""
    return np.repeat([meaning(scene) for scene in scenes], 4, 0)


UNRELATED = {f"v{n}": showing(f"thing{n}", f"other{n}") for n in range(30)}


def test_what_is_excluded_sinks_and_the_topic_stays(videos, put):
    games = {f"blocks{n}": showing("game blocks") for n in range(5)}
    others = {kind: showing(f"game {kind} {kind}") for kind in ("cars", "chess")}
    put(WIDE, {**UNRELATED, **games, **others})
    assert all(name.startswith("blocks") for name in found(videos.search("game", k=5)))
    typed = videos.search("game, but NOT blocks", k=2)
    assert sorted(found(typed)) == ["cars", "chess"]
    assert typed[0].query == "game, but NOT blocks"
    assert [hit.score for hit in videos.search("game", exclude="blocks", k=2)] == [hit.score for hit in typed]
    assert found(videos.search("game", exclude=["blocks", "cars"], k=1)) == ["chess"]


def test_excluding_the_query_itself_gets_a_note(videos, put):
    put(WIDE, UNRELATED)
    for hits in (videos.search("thing1", exclude="Thing1"), videos.search("thing1 but not Thing1")):
        assert hits.notes == ["'Thing1' is both asked for and excluded, so it is not excluded."]
        assert found(hits) == found(videos.search("thing1"))


def test_order_counts_and_the_span_covers_every_step(videos, put):
    forward, backward = showing("rain", "kite", "rain", "tram", "rain"), showing("tram", "kite")
    put(WIDE, {**UNRELATED, "forward": forward, "backward": backward, "half": showing("kite", "kite")})
    hit = videos.search("kite", then="tram")[0]
    assert (hit.video_id, hit.start_seconds, hit.end_seconds, hit.weak) == ("forward", 4, 16, False)
    assert videos.search("tram", then="kite")[0].video_id == "backward"
    assert [hit.weak for hit in videos.search("kite", then=["rain", "tram"], k=3)] == [False, True, True]


def test_steps_far_apart_in_a_long_video_are_not_one_moment(videos, put):
    rest = ["rain"] * 200
    put(WIDE, {"long": showing("kite", *rest, "tram", *rest, "kite", "tram", *rest, "kite", "tram")})
    hits = videos.search("kite", then="tram", all_moments=True, k=3)
    assert sorted((hit.start_seconds, hit.end_seconds) for hit in hits if not hit.weak) == [(1608, 1616), (2416, 2424)]


def test_weak_hits_are_marked_and_an_answer_of_only_those_says_so(videos, put, cli):
    put(WIDE, {"kite": showing("kite"), "tram": showing("tram"), "sofa": showing("sofa")})
    hits = videos.search("kite")
    assert ([hit.weak for hit in hits], hits.notes) == ([False, True, True], [])
    assert videos.search(["kite", "wjkd"]).notes == ['"wjkd": Nothing matches well. These are only the nearest.']
    done = cli("search", "wjkd")
    assert (done.stdout.count("weak"), "Nothing matches well." in done.stderr) == (3, True)


def test_a_library_of_one_subject_matches_it_well(videos, put):
    put(WIDE, {f"v{n}": showing(f"kite kite sky{n}") for n in range(50)})
    assert not any(hit.weak for hit in videos.search("kite"))


def test_dates_filter_by_the_clock_of_the_place(filled):
    feature = filled.store.feature("colours")
    with ShardWriter(feature) as writer:
        for name, recorded in {"a.mp4": "2023-12-31T23:30:00-08:00", "b.mp4": "2024-07-01T00:00:00+02:00"}.items():
            entry = feature.get(name)
            writer.add(replace(entry, video=replace(entry.video, recorded=recorded)))
    assert [(hit.video_id, hit.recorded) for hit in filled.search("red", before="2024")] == [
        ("a.mp4", "2023-12-31T23:30:00-08:00")
    ]
    assert found(filled.search("red", after="2024-07")) == found(filled.search("red", after=date(2024, 1, 1)))
    assert found(filled.search_like("trips/c.mp4", after="2024/07/01", before="2024-07-02")) == ["b.mp4"]
    with pytest.raises(ReelseekError, match=r"No stored video was recorded from '2025.* 1 have no date"):
        filled.search("red", after="2025")
    for ambiguous in ("01/02/2024", "2024-13", "last year"):
        with pytest.raises(ReelseekError, match="--after takes the year first"):
            filled.search("red", after=ambiguous)


def test_a_hit_whose_file_is_gone_says_so(filled, folder):
    (folder / "a.mp4").unlink()
    assert {hit.video_id for hit in filled.search("red") if hit.missing} == {"a.mp4"}


def test_filters_match_names_however_they_are_spelt(videos, tmp_path, put):
    colour_video(tmp_path / "in" / "Cafe\u0301" / "Über.mp4", "red")
    colour_video(tmp_path / "in" / "other.mp4", "red")
    videos.extract(tmp_path / "in", features=COLOURS_FEATURE)
    put("colours", {"day1\\take.mp4": np.ones(8)})
    for options in ({"glob": "über*"}, {"glob": "U\u0308BER*"}, {"folder": "Café"}, {"glob": "café/*"}):
        assert [hit.path.endswith("ber.mp4") for hit in videos.search("red", **options)] == [True]
    assert found(videos.search("red", folder="day1\\")) == ["day1\\take.mp4"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["search", "--like", "a", "--not", "red"], 1, "go with a text"),
        (["search", "red", "--pad", "2"], 2, "--pad goes with"),
        (["train", "--captions", "c.csv", "--name", "m", "--backbone", "resnet18"], 1, "--backbone is for"),
        (["train", "--procedures", "p.csv", "--name", "m", "--text", "bow"], 1, "--text is for"),
        (["evaluate", "--captions", "c.csv", "--plots", "out"], 2, "--plots is for --procedures"),
        (["evaluate", "--captions", "c.csv", "--trec-run", "c.csv"], 1, "--overwrite"),
    ],
)
def test_an_option_that_would_do_nothing_or_harm_is_refused(cli, filled, tmp_path, arguments, status, message):
    (tmp_path / "c.csv").write_text("video_id,caption\na,red\nb,blue")
    assert message in cli(*arguments, status=status).stderr
    assert (tmp_path / "c.csv").read_text() == "video_id,caption\na,red\nb,blue"


@pytest.mark.parametrize("taken", ["hits.edl", "clips/01_a_0m00s-0m02s.mp4"])
def test_a_taken_name_leaves_neither_cuts_nor_a_timeline(filled, cli, tmp_path, taken):
    (tmp_path / "clips").mkdir()
    (tmp_path / taken).touch()
    refused = cli("search", "red", "-k", 1, "--cut", "clips", "--timeline", "hits.edl", status=1)
    assert "nothing was written" in refused.stderr
    assert [*tmp_path.glob("*.edl"), *tmp_path.glob("clips/*")] == [tmp_path / taken]
