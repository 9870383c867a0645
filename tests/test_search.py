import numpy as np
import pytest
from PIL import Image
from toy import WORDS_FEATURE, Words, colour_video, flat, word_vector

from reelseek import Collection, Data, ReelseekError, SearchOptions
from reelseek.core.arrays import unit
from reelseek.evaluate.retrieval import caption_scores
from reelseek.search.query_bank import generic_bank

QUERIES = generic_bank()[::97]


def found(hits):
    return [hit.video_id for hit in hits]


def pipeline(videos, **options):
    return videos.searcher.text_pipeline(SearchOptions(**options))


def partition(videos):
    [only] = pipeline(videos).index.partitions
    return only


def scenes(count, seed=0, prefix="v"):
    """Videos whose frames each show a few of the built-in bank's words."""
    random, words = np.random.default_rng(seed), sorted({word for query in generic_bank() for word in query.split()})
    table = np.array([word_vector(word) for word in words])
    return {f"{prefix}{n}": table[random.integers(len(words), size=(3, 4))].sum(1) for n in range(count)}


def test_hits_have_their_path_and_best_moment(filled, folder):
    hit = filled.search("blue", k=1)[0]
    assert (hit.rank, hit.video_id, hit.path, hit.start_seconds, hit.end_seconds) == (
        1,
        "b.mp4",
        str(folder / "b.mp4"),
        2,
        4,
    )
    assert len(filled.search("blue", k=50)) == 3


def test_plain_scores_are_cosines_of_mean_unit_frames(videos, put):
    put(WORDS_FEATURE, arrays := scenes(30))
    query = unit(Words().encode_text(["a dog"]))[0]
    expected = {name: float(unit(unit(frames).mean(0)) @ query) for name, frames in arrays.items()}
    assert {hit.video_id: hit.score for hit in videos.search("a dog", k=30, plain=True)} == pytest.approx(
        expected, abs=2e-3
    )


def test_the_index_follows_the_store_without_a_rebuild(videos, put):
    put(WORDS_FEATURE, scenes(40))
    best = videos.search("a dog")[0].video_id
    base = partition(videos).base
    put("words", {"new": np.tile(word_vector("a") + word_vector("dog"), (2, 1))})
    assert found(videos.search("a dog"))[:2] == ["new", best]
    put("words", {"new": -np.tile(word_vector("dog"), (2, 1))}, overwrite=True)
    videos.remove(best)
    videos.compact()
    everything = found(videos.search("a dog", k=99))
    assert (len(everything), best in everything, "new" in everything[:10]) == (40, False, False)
    assert partition(videos).base is base


def test_a_damaged_index_is_made_again(filled):
    expected = Collection(filled.path, device="cpu").search("red")
    next(filled.path.glob("indexes/text/*.codes")).write_bytes(b"")
    assert Collection(filled.path, device="cpu").search("red") == expected


def test_a_ranking_is_the_same_alone_in_a_batch_and_shuffled_at_any_k(videos, put):
    put(WORDS_FEATURE, scenes(100))
    alone = {query: videos.search(query, k=60) for query in QUERIES}
    for batch in (QUERIES, list(np.random.default_rng(0).permutation(QUERIES))):
        assert videos.search(batch, k=60) == [hit for query in batch for hit in alone[query]]
    assert videos.search(QUERIES[0], k=3) == alone[QUERIES[0]][:3]


def test_evaluate_scores_what_search_serves(videos, put):
    long = np.concatenate(list(scenes(30, 1).values()))
    put(WORDS_FEATURE, {**scenes(60), "long": long})
    put("other=python:toy:Words", {name: frames[::-1] for name, frames in scenes(50).items()})
    scorer = pipeline(videos).corpus
    ids = scorer.features["words"].ids()
    for query, row in zip(QUERIES, caption_scores(scorer, QUERIES, scorer.keys()), strict=True):
        assert {hit.video_id: hit.score for hit in videos.search(query, k=61)} == pytest.approx(
            dict(zip(ids, row, strict=True)), abs=1e-5
        )


def test_the_bias_demotes_a_video_that_matches_everything(videos, put, tmp_path):
    queries = [f"somebody somebody topic{n}" for n in range(60)]
    (tmp_path / "bank.txt").write_text("\n".join(queries))
    put(WORDS_FEATURE, {"hub": word_vector("somebody"), "right": word_vector("kite") + 0.3 * word_vector("somebody")})
    assert found(videos.search("somebody somebody kite", plain=True))[0] == "hub"
    videos.index(query_bank=tmp_path / "bank.txt")
    before = videos.search("somebody somebody kite")
    assert found(before)[0] == "right"
    put("words", scenes(20))
    assert next(
        hit.score for hit in videos.search("somebody somebody kite", k=30) if hit.video_id == "right"
    ) == pytest.approx(before[0].score, abs=1e-6)


def test_a_useless_feature_gets_no_weight(videos, put):
    put(WORDS_FEATURE, scenes(200))
    alone = found(videos.search(QUERIES, k=1))
    put("zz=python:toy:Words", scenes(200, seed=5))
    assert pipeline(videos).corpus.shares["zz"] < 0.01
    assert found(videos.search(QUERIES, k=1)) == alone


def test_five_seconds_in_two_hours_are_found(videos, put):
    frames = np.repeat(np.concatenate(list(scenes(240, 2).values())), 10, 0)
    frames[4001:4006] = frames[6500:6504] = word_vector("frisbee")
    put(WORDS_FEATURE, {"long": frames, **scenes(50)})
    hits = videos.search("frisbee")
    assert found(hits).count("long") == 1
    assert (hits[0].video_id, hits[0].start_seconds, hits[0].end_seconds) in {
        ("long", 4001, 4006),
        ("long", 6500, 6504),
    }
    moments = videos.search("frisbee", k=2, all_moments=True)
    assert sorted((hit.start_seconds, hit.end_seconds) for hit in moments) == [(4001, 4006), (6500, 6504)]


def test_filters(filled, folder):
    assert (
        found(filled.search("red", folder=folder / "trips"))
        == found(filled.search("red", folder="trips"))
        == ["trips/c.mp4"]
    )
    assert found(filled.search("red", glob="[ac].MP4")) == ["a.mp4", "trips/c.mp4"]
    with pytest.raises(ReelseekError, match="No stored video is in the folder 'tri'"):
        filled.search("red", folder="tri")


def test_search_by_image_video_and_id(filled, tmp_path):
    Image.fromarray(flat("purple")).save(tmp_path / "purple.png")
    hit = filled.search_like(tmp_path / "purple.png")[0]
    assert (hit.video_id, hit.start_seconds) == ("trips/c.mp4", 4)
    assert filled.search_like(colour_video(tmp_path / "q.mp4", "blue", "green"))[0].video_id == "b.mp4"
    assert sorted(found(filled.search_like("b"))) == ["a.mp4", "trips/c.mp4"]
    assert filled.info().videos == 3


def with_small_limits(monkeypatch):
    monkeypatch.setattr("reelseek.index.building.FLAT_UP_TO_VALUES", 33 * 1000)
    monkeypatch.setattr("reelseek.index.partition.FLAT_UP_TO_VALUES", 33 * 1000)
    monkeypatch.setattr("reelseek.index.partition._MOST_RECENT_VALUES", 33 * 200)
    monkeypatch.setattr("reelseek.index.lookup._SCAN_UP_TO_ROWS", 16)


@pytest.fixture
def large(videos, put, monkeypatch):
    with_small_limits(monkeypatch)
    put(WORDS_FEATURE, scenes(3000))
    return videos


def recall(videos, **options):
    near, exact = (
        {(hit.query, hit.video_id): hit.score for hit in videos.search(QUERIES, exact=exact, **options)}
        for exact in (False, True)
    )
    assert len(near) == len(exact)
    return len(near.keys() & exact.keys()) / len(exact)


def test_an_approximate_index_keeps_its_recall_through_changes(large, put):
    report = large.index()
    assert report.kind.startswith("IVF")
    assert min(report.recall, recall(large)) >= 0.97
    assert large.index(recall=0.7).probes < report.probes
    large.index()
    gone = set(found(large.search(QUERIES, k=2)))
    large.remove(*gone)
    put("words", scenes(100, 1, "recent"))
    assert partition(large).recent is not None
    assert not gone & set(found(large.search(QUERIES)))
    put("words", scenes(500, 2, "later"))
    assert (partition(large).recent, partition(large).trained_on) == (None, 3000)
    assert recall(large) >= 0.97
    assert recall(large, glob="recent*") >= 0.97
    assert len(large.search("a dog", k=50, glob="v1?")) == 10 - len(gone & {f"v1{n}" for n in range(10)})
    put("words", scenes(9000, 3, "flood"))
    assert partition(large).trained_on > 12_000


@pytest.mark.parametrize("factory", ["HNSW16", "IVF16,PQ8x4fs", "SQ8"])
def test_factory_strings(large, put, factory):
    assert large.index(factory=factory, recall=0.9).kind == factory
    large.remove(*set(found(large.search(QUERIES, k=1))))
    put("words", scenes(300, 1, "later"))
    assert min(recall(large), recall(large, glob="later*")) >= 0.85


def test_a_bad_factory_string_leaves_the_index_alone(large):
    expected = large.search("a dog")
    with pytest.raises(ReelseekError, match="FAISS cannot make 'Nonsense'"):
        large.index(factory="Nonsense")
    assert large.search("a dog") == expected


def test_evaluation_by_hand_with_a_run_file(filled, tmp_path):
    (tmp_path / "c.csv").write_text("video_id,caption\na,red\nb,green blue\nc,yellow\nc,red")
    report = filled.evaluate(Data(captions=tmp_path / "c.csv"), plain=True, trec_run=tmp_path / "run")
    assert (report.text_to_video.r1, report.text_to_video.r5, report.videos) == (75, 100, 3)
    assert (tmp_path / "run").read_text().startswith("q1 0 a.mp4 1 ")
    assert (tmp_path / "run.qrels").read_text().splitlines()[3] == "q4 0 trips/c.mp4 1"
    (tmp_path / "c.csv").write_text("video_id,caption\na,red\nb,green\nlost,blue")
    with pytest.raises(ReelseekError, match=r"1 video is not in .*: lost"):
        filled.evaluate(Data(captions=tmp_path / "c.csv"))
    assert filled.evaluate(Data(captions=tmp_path / "c.csv", skip_missing=True)).videos == 2


def test_no_scored_caption_is_in_the_bank(filled):
    from reelseek.evaluate.retrieval import choose_bank
    from reelseek.fusion.captions import Caption

    scored = [Caption("t", "caption 7", "test")]
    source, bank = choose_bank(
        pipeline(filled).corpus,
        "training",
        [*scored, *(Caption(f"v{n}", f"caption {n}", "train") for n in range(600))],
        scored,
    )
    assert (source, len(bank), "caption 7" in bank) == ("training captions", 599, False)
