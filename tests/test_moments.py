import numpy as np
import pandas as pd
import pytest
from toy import WORDS_FEATURE, Words, word_vector

from reelseek import Data, ReelseekError, SearchOptions
from reelseek.evaluate.moments import evaluate_moments, iou, read_moments
from reelseek.search.curves import curve_of
from reelseek.store.shard import key_of


def shots(*steps, noise=0.0, seed=0):
    """A row a second. Steps are ``(word, seconds)``."""
    rows = np.array([word_vector(word) for word, seconds in steps for _ in range(seconds)])
    return rows + np.random.default_rng(seed).normal(0, noise, rows.shape)


def spans(hits):
    return [(hit.start_seconds, hit.end_seconds) for hit in hits]


@pytest.mark.parametrize(("before", "length", "after"), [(0, 5, 20), (20, 5, 0), (9, 1, 9), (300, 45, 200), (3, 22, 2)])
def test_a_clear_moment_gets_its_own_span_wherever_it_lies(videos, put, before, length, after):
    put(WORDS_FEATURE, {"v": shots(("road", before), ("kite", length), ("field", after), noise=0.005)})
    assert spans(videos.search("kite")) == [(before, before + length)]


def test_one_bright_row_does_not_outweigh_a_lasting_match(videos, put):
    rows = shots(("road", 30))
    rows[12:21] += 0.06 * word_vector("kite")
    rows[3] += 0.08 * word_vector("kite")
    put(WORDS_FEATURE, {"v": rows})
    [(start, end)] = spans(videos.search("kite"))
    assert (start, end) == pytest.approx((12, 21), abs=1)


def test_a_video_played_backwards_gives_the_mirrored_span(videos, put):
    arrays = {f"v{n}": shots(("road", 30), noise=0.02, seed=n) for n in range(20)}
    put(WORDS_FEATURE, arrays | {f"{name}-back": rows[::-1] for name, rows in arrays.items()})
    found = {hit.video_id: (hit.start_seconds, hit.end_seconds) for hit in videos.search("kite", k=40)}
    assert all(found[f"{name}-back"] == (30 - found[name][1], 30 - found[name][0]) for name in arrays)
    assert len(set(found.values())) > 10


def test_an_unchanging_video_is_one_moment(videos, put):
    put(WORDS_FEATURE, {"still": shots(("kite", 25), noise=1e-4), "pooled": word_vector("kite")})
    assert spans(videos.search("kite", glob="still", all_moments=True)) == [(0, 25)]
    assert spans(videos.search("kite", glob="pooled", all_moments=True)) == [(0, 0)]


def test_all_moments_finds_each_occurrence_in_a_short_video(videos, put):
    put(WORDS_FEATURE, {"v": shots(("kite", 3), ("road", 2), ("kite", 9), ("field", 6), ("kite", 1), noise=0.005)})
    assert sorted(spans(videos.search("kite", all_moments=True))) == [(0, 3), (5, 14), (20, 21)]
    assert len(videos.search("kite")) == 1


def test_a_long_occurrence_does_not_crowd_out_the_others(videos, put):
    steps = ("road", 100), ("kite", 400), ("road", 900), ("kite", 2), ("field", 500), ("kite", 6), ("road", 50)
    put(WORDS_FEATURE, {"long": shots(*steps, noise=0.005), "other": shots(("field", 20))})
    hits = videos.search("kite", k=4, all_moments=True)
    assert [hit.video_id for hit in hits] == ["long"] * 3 + ["other"]
    assert np.array(sorted(spans(hits[:3]))) == pytest.approx(np.array([(100, 500), (1400, 1402), (1902, 1908)]), abs=4)


def test_a_fast_rate_gives_times_to_a_quarter_of_a_second(videos, put):
    put(WORDS_FEATURE, {"v": shots(("road", 100), ("kite", 50), ("field", 250))}, fps=20)
    assert spans(videos.search("kite")) == [(5, 7.5)]


def test_a_sparse_features_score_changes_at_the_dense_features_cut(videos, put):
    put(WORDS_FEATURE, {"v": shots(("road", 5), ("field", 10), ("road", 9))})
    put("zz=python:toy:Words", {"v": shots(("road", 2), ("kite", 2), ("road", 2))}, fps=0.25)
    scorer = videos.searcher.scorer(SearchOptions())
    query = scorer.encode(["kite"])[0]
    query[: Words.dim] = 0
    seconds, scores = curve_of(scorer, query, key_of("v"))
    assert seconds.tolist() == list(range(24))
    assert np.flatnonzero(scores > scores.max() - 0.01 * np.ptp(scores)).tolist() == list(range(5, 15))


def table(*rows):
    return pd.DataFrame(rows, columns=["video", "query", "start", "end"])


def test_iou_by_hand():
    assert iou(np.array([(0, 4), (0, 4), (2, 3.0)]), np.array([(2, 8), (5, 6), (2, 3.0)])).tolist() == [0.25, 0, 1]


def test_evaluation_by_hand_beside_the_blind_guess(videos, put):
    put(WORDS_FEATURE, {"a": shots(("kite", 6), ("road", 18)), "b": shots(("road", 6), ("field", 6), ("kite", 12))})
    rows = ("a", "kite", 0, 6), ("b", "road", 0, 6), ("b", "field", 6, 21), ("b", "kite", 0, 1), ("b", "kite", 12, 19.2)
    report = evaluate_moments(videos.searcher, read_moments(table(*rows)), SearchOptions())
    assert (report.queries, report.videos) == (4, 2)
    assert (report.r1_iou30, report.r1_iou50, report.r1_iou70, report.mean_iou) == pytest.approx((100, 75, 50, 75))
    assert (report.blind_span, report.blind.r1_iou50) == ((0, 0.25), 50)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("a", "kite", 5, 5), "record 1: the moment ends at 5 s"),
        (("a", "kite", "", 5), "the start_seconds is empty"),
        (("a", "kite", "soon", 5), "not seconds"),
        (("lost", "kite", 0, 5), "1 video is not in the store: lost"),
        (("a", "kite", 2000, 5000), "Times must be in seconds"),
        (("pooled", "kite", 0, 5), "no frames with times"),
    ],
)
def test_a_bad_table_of_moments_is_refused(videos, put, row, message):
    put(WORDS_FEATURE, {"a": shots(("kite", 6)), "pooled": word_vector("kite")})
    with pytest.raises(ReelseekError, match=message):
        evaluate_moments(videos.searcher, read_moments(table(row)), SearchOptions())


def test_evaluate_moments_on_the_command_line(put, cli, tmp_path):
    put(WORDS_FEATURE, {"a": shots(("road", 12), ("kite", 6), ("road", 6))})
    (tmp_path / "m.csv").write_text("Video;Caption;Start;End\na;kite;0:12;0:20\nlost;kite;0;1\n")
    [report] = cli("evaluate", "--moments", "m.csv", "--skip-missing", "--json").rows
    assert (report["r1_iou70"], report["mean_iou"], report["blind"]["mean_iou"]) == pytest.approx((100, 75, 100))


def test_captions_with_times_are_not_scored_as_whole_videos(videos, put):
    put(WORDS_FEATURE, {"a": shots(("road", 12), ("kite", 6))})
    with pytest.raises(ReelseekError, match="evaluate --moments"):
        videos.evaluate(Data(captions=table(("a", "kite", 0, 6))))


@pytest.mark.parametrize("at", ["0:42-0:44", (42, 44), 43, "43,5"])
def test_a_stored_moment_finds_its_like_in_its_own_video_and_in_others(videos, put, at):
    steps = ("road", 40), ("kite", 6), ("field", 20), ("kite", 8), ("road", 9)
    put("f", {"long": shots(*steps), "kites": shots(("sea", 2), ("kite", 4)), "roads": shots(("road", 9))})
    hits = videos.search_like("long", at=at, k=2)
    assert [(hit.video_id, hit.start_seconds, hit.end_seconds) for hit in hits] == [("long", 66, 74), ("kites", 2, 6)]
    assert videos.search_like("long")[0].video_id == "roads"


@pytest.mark.parametrize(
    ("at", "message"), [("9-3", "later end"), ("5-", "later end"), ("x", "not seconds"), (99, "past")]
)
def test_a_bad_moment_is_refused(videos, put, at, message):
    put("f", {"v": shots(("road", 9))})
    with pytest.raises(ReelseekError, match=message):
        videos.search_like("v", at=at)
