"""An index in several partitions, in one process and on Ray."""

import numpy as np
import pytest
from test_search import QUERIES, found, pipeline, recall, scenes, with_small_limits
from test_text_sides import zero_some_bytes
from toy import WORDS_FEATURE, word_vector

from reelseek import Collection, ReelseekError, SearchOptions
from reelseek.index.codes import Codes
from reelseek.search.scorer import Scorer
from reelseek.store import catalogue


@pytest.fixture
def split(videos, put, monkeypatch):
    """4,400 videos in four approximate partitions, with a catalogue."""
    with_small_limits(monkeypatch)
    monkeypatch.setattr(catalogue, "FEWEST_TO_CATALOGUE", 2000)
    put(WORDS_FEATURE, scenes(4400))
    report = videos.index(partition_size=1250)
    assert (report.partitions, report.segments, report.kind[:3]) == (4, 4400, "IVF")
    assert report.recall >= 0.97
    return videos


def sizes(videos):
    return [partition.size for partition in pipeline(videos).index.partitions]


def bases(videos):
    return [partition.base for partition in pipeline(videos).index.partitions]


def test_exact_partitions_give_the_hits_of_one(videos, put):
    long = {f"long{n}": np.concatenate(list(scenes(400, n).values())) for n in range(5)}
    put(WORDS_FEATURE, {**scenes(900), **long, **scenes(900, 9, "w")})
    asked = [{"k": 10}, {"k": 200}, {"glob": "*1*"}, {"all_moments": True}, {"then": "a dog"}]
    expected = [videos.search(QUERIES[:4], **options) for options in asked]
    assert videos.index(partition_size=1000).partitions == 4
    for options, right in zip(asked, expected, strict=True):
        hits = videos.search(QUERIES[:4], **options)
        assert [(hit.video_id, hit.start_seconds) for hit in hits] == [(h.video_id, h.start_seconds) for h in right]
        assert [hit.score for hit in hits] == pytest.approx([hit.score for hit in right], abs=1e-5)


def test_approximate_partitions_keep_their_recall(split):
    assert sizes(split) == [1100] * 4
    assert min(recall(split), recall(split, k=100), recall(split, glob="v1*")) >= 0.97


def test_new_videos_touch_only_the_last_partition_and_read_no_other_key(split, put, monkeypatch):
    before = bases(split)
    with monkeypatch.context() as patch:
        patch.setattr(Scorer, "keys", None)
        patch.setattr(catalogue.Overlay, "whole", None)
        put("words", {"new": word_vector("a") + word_vector("dog"), **scenes(99, 1, "recent")})
        assert found(split.search("a dog", k=1)) == ["new"]
    assert (sizes(split), bases(split)) == ([1100, 1100, 1100, 1200], before)
    put("words", scenes(300, 2, "later"))
    assert (sizes(split), bases(split)[:3]) == ([1100, 1100, 1100, 1200, 300], before[:3])
    assert pipeline(split).index.partitions[3].recent is None
    assert recall(split) >= 0.97


@pytest.mark.parametrize("compacts", [False, True])
def test_changed_and_removed_videos_leave_their_partitions(split, put, compacts):
    before = bases(split)
    put("words", {"v5": np.tile(word_vector("a") + word_vector("dog"), (2, 1))}, overwrite=True)
    split.remove(*(f"v{number}" for number in range(1100, 1500)), *(f"v{number}" for number in range(2200, 3300)))
    if compacts:
        split.compact()
    hits = found(split.search("a dog", k=5000))
    assert (hits[0], len(hits), len(set(hits)), "v1100" in hits) == ("v5", 2900, 2900, False)
    assert sizes(split) == [1100, 700, 1101]
    assert bases(split)[::2] == before[::3]


def test_only_a_damaged_partition_is_built_again(split):
    files = sorted(split.path.glob("indexes/text/*.codes"))
    zero_some_bytes(files[0])
    stamps = [path.stat().st_mtime_ns for path in files[1:]]
    split.store.release()
    assert recall(Collection(split.path, device="cpu")) >= 0.97
    assert (sizes(split), [path.stat().st_mtime_ns for path in files[1:]]) == ([1100] * 4, stamps)


@pytest.mark.parametrize("lost", [1, 4])
def test_an_answer_without_a_partition_says_so(split, monkeypatch, lost):
    whole, start = split.search("a dog", k=40), Codes.start
    away = [base.codes for base in bases(split)[:lost]]
    monkeypatch.setattr(
        Codes,
        "start",
        lambda codes, *a, **k: (lambda: None) if any(codes is c for c in away) else start(codes, *a, **k),
    )
    hits = split.search("a dog")
    assert (whole.incomplete, hits.incomplete) == (False, True)
    assert f"incomplete: {1100 * lost:,} segments" in hits.notes[0]
    assert len(hits) == (10 if lost == 1 else 0)
    assert all(int(name[1:]) >= 1100 for name in found(hits))
    with pytest.raises(ReelseekError, match="out of reach"):
        pipeline(split).lookup(SearchOptions()).best(word_vector("dog"), 5)


@pytest.mark.slow
def test_two_ray_nodes_give_the_hits_of_one_process_also_after_one_is_killed(videos, put):
    from reelseek.benchmarks.speed.partitions import search_on_two_nodes

    put(WORDS_FEATURE, scenes(4400))
    options = ("--partition-size", 1100, "--factory", "IVF16,SQ8")
    result = search_on_two_nodes(videos.path, QUERIES, options, clients=8, seconds=2)
    assert result["partitions"] == 4
    assert (result["before_kill"]["right"] > 0, result["after_reload"]["right"] > 0) == (True, True)
    assert result["after_kill"]["incomplete"] > 0
    for stage in ("before_kill", "after_kill", "after_reload"):
        assert (result[stage]["wrong"], result[stage]["errors"]) == (0, 0)
    assert (result["before_kill"]["incomplete"], result["after_reload"]["incomplete"]) == (0, 0)
    assert result["finds_added_video"]
