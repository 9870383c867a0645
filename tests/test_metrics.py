import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu

from reelseek.core import metrics


def test_retrieval_by_hand():
    scores = np.array([[0.9, 0.1, 0.2], [0.3, 0.5, 0.4], [0.2, 0.6, 0.1], [0.7, 0.8, 0.0]])
    video_of = np.array([0, 0, 1, 2])
    forward, backward = metrics.text_to_video(scores, video_of), metrics.video_to_text(scores, video_of)
    assert (forward.r1, forward.r5, forward.median_rank, forward.mean_rank) == (50, 100, 2, 2)
    assert forward.map == pytest.approx((1 + 1 / 3 + 1 + 1 / 3) / 4)
    assert backward.mean_rank == pytest.approx((1 + 2 + 4) / 3)
    assert backward.map == pytest.approx(((1 + 2 / 3) / 2 + 1 / 2 + 1 / 4) / 3)


def test_ties_count_against_the_query():
    scores, video_of = np.ones((20, 20)), np.arange(20)
    for direction in (metrics.text_to_video, metrics.video_to_text):
        assert (direction(scores, video_of).r10, direction(scores, video_of).median_rank) == (0, 20)


@given(st.integers(0, 10**6))
def test_retrieval_agrees_with_trec_eval(seed):
    import pytrec_eval

    random = np.random.default_rng(seed)
    scores, video_of = random.permutation(40 * 12).reshape(40, 12) / 512, random.permutation(np.arange(40) % 12)
    relevant = video_of[:, None] == np.arange(12)
    for ours, matrix, truth in (
        (metrics.text_to_video, scores, relevant),
        (metrics.video_to_text, scores.T, relevant.T),
    ):
        qrels = {str(q): {str(d): 1 for d in np.flatnonzero(row)} for q, row in enumerate(truth)}
        run = {str(q): {str(d): float(score) for d, score in enumerate(row)} for q, row in enumerate(matrix)}
        theirs = list(pytrec_eval.RelevanceEvaluator(qrels, {"map", "success"}).evaluate(run).values())
        found = ours(scores, video_of)
        expected = [
            np.mean([each[name] for each in theirs]) for name in ("map", "success_1", "success_5", "success_10")
        ]
        assert [found.map, found.r1 / 100, found.r5 / 100, found.r10 / 100] == pytest.approx(expected)


@given(st.integers(0, 10**6))
def test_xinfap_of_one_whole_stratum_is_average_precision(seed):
    import pytrec_eval

    random = np.random.default_rng(seed)
    judgements = {f"s{n}": int(n == 0 or random.random() < 0.3) for n in range(60)}
    ranked = [f"s{n}" for n in random.permutation(80)[:50]]
    run = {"t": {shot: -float(rank) for rank, shot in enumerate(ranked)}}
    expected = pytrec_eval.RelevanceEvaluator({"t": judgements}, {"infAP"}).evaluate(run)["t"]["infAP"]
    assert metrics.xinfap(ranked, {shot: ("1", j) for shot, j in judgements.items()}) == pytest.approx(
        expected, abs=1e-4
    )


def test_xinfap_weighs_strata_by_their_sampling():
    judged = {"a": ("1", 1), "b": ("2", -1), "c": ("2", 1), "d": ("2", 0), "e": ("2", -1)}
    # c stands for two relevant shots. Above it lie a, and b, an unjudged shot that counts for a third.
    assert metrics.xinfap(["a", "b", "c"], judged) == pytest.approx((1 + 2 * (1 + 1 + 1 / 3) / 3) / 3, abs=1e-4)


@given(st.lists(st.integers(0, 5), min_size=1), st.lists(st.integers(0, 5), min_size=1))
def test_auc_agrees_with_scipy(matching, differing):
    distances, same = np.array(matching + differing), np.arange(len(matching + differing)) < len(matching)
    expected = 100 * mannwhitneyu(differing, matching).statistic / (len(matching) * len(differing))
    assert metrics.auc(distances, same) == pytest.approx(expected)


def test_edit_distance_wdr_and_threshold_by_hand():
    assert [metrics.edit_distance("abc", other) for other in ("abc", "ac", "axc", "acb")] == [0, 1, 2, 2]
    assert metrics.edit_distance("abc", "axc", substitution=1) == 1
    distances, same = np.array([1.0, 3.0, 4.0, 12.0]), np.array([True, True, False, False])
    assert metrics.wdr(distances, same, np.array([0, 0, 1, 2])) == 2.5
    assert metrics.best_threshold(distances, same) == 3.5
