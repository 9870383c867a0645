import numpy as np
import pytest
from toy import WORDS_FEATURE, word_vector

from reelseek import Collection, Data, SearchOptions, TrainOptions
from reelseek.fusion import adapting, objectives


@pytest.fixture(autouse=True)
def _no_head(monkeypatch):
    monkeypatch.setattr(objectives, "BLENDS", (0.0,))


def in_jargon(put, path, openings=("a", "the", "one"), noise=0.05):
    """Eight things, which the captions call by names that the encoder does not link with them."""
    random, rows = np.random.default_rng(0), ["video_id,caption,split"]
    put(WORDS_FEATURE, {f"v{n}": word_vector(f"thing{n % 8}") + random.normal(0, noise, (2, 32)) for n in range(80)})
    for number in range(80):
        split = "train" if number < 64 else "val" if number < 72 else "test"
        rows += [f"v{number},{opening} name{number % 8},{split}" for opening in openings]
    path.write_text("\n".join(rows))
    return Data(captions=path)


@pytest.mark.parametrize(
    ("made", "anchors"),
    [({}, 2048), ({}, 40), ({"openings": ["a"]}, 2048), ({"noise": 0}, 2048)],
    ids=["all anchors", "some anchors", "one caption each", "copies"],
)
def test_an_adapter_learns_what_captions_call_things(videos, put, tmp_path, monkeypatch, made, anchors):
    monkeypatch.setattr(adapting, "MOST_ANCHORS", anchors)
    data = in_jargon(put, tmp_path / "c.csv", **made)
    report = videos.train(data, head="je", name="m", options=TrainOptions(epochs=1))
    assert report.validation_without_adapter < 0.5 < 0.8 < report.validation_at_start
    assert videos.evaluate(data).text_to_video.r1 < 30 < 70 < videos.evaluate(data, model="m").text_to_video.r1
    hits = Collection(videos.path).search("a name3", model="m", k=5)
    assert {int(hit.video_id[1:]) % 8 for hit in hits} == {3}


def test_an_adapter_that_does_not_help_is_left_out(videos, put, tmp_path):
    data = in_jargon(put, tmp_path / "c.csv")
    # The training captions name the wrong things, and the validation captions the right ones.
    wrong = [f"v{n},thing{(n + 1) % 8},train" for n in range(64)]
    right = [f"v{n},thing{n % 8},val" for n in range(64, 72)]
    data.captions.write_text("\n".join(["video_id,caption,split", *wrong, *right]))
    report = videos.train(data, head="je", name="m", options=TrainOptions(epochs=1))
    assert (report.validation_without_adapter, videos.searcher.scorer(SearchOptions(model="m")).adapter) == (None, None)
