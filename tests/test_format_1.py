"""A store that the first release wrote opens whole. format_1/freeze.py says how it was made."""

import json
import shutil
from pathlib import Path

import pytest

from reelseek import Collection


@pytest.fixture
def released(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format_1") / "store.zip", tmp_path)
    videos = Collection(tmp_path / "store", device="cpu")
    videos.trust("python:toy:Colours")
    return videos, json.loads((tmp_path / "answers.json").read_text())


def frames_of(videos):
    feature = videos.store.feature("colours")
    return {entry.video.id: entry.frames.tolist() for entry in map(feature.entry, feature.usable)}


def test_its_vectors_model_indexes_bank_and_threshold_give_the_same_answers(released):
    videos, answers = released
    info = videos.info()
    assert (info.videos, info.models, [problem.video_id for problem in info.problems]) == (16, ["laff"], ["empty.mp4"])
    assert (frames_of(videos), videos.check().damaged) == (answers["frames"], [])
    for then in answers["hits"]:
        scores = {hit.video_id: hit.score for hit in videos.search(then["query"], k=3, **then["options"])}
        assert scores == pytest.approx(then["scores"], abs=0.01), then
    manifest = json.loads((videos.store.index_folder("model-laff") / "manifest.json").read_text())
    assert manifest["factory"] == "SQ4"
    verdict = videos.verify("red-green", "blue-yellow")
    assert {"value": verdict.threshold, "fitted_on": verdict.threshold_fitted_on} == answers["threshold"]
    assert (verdict.same, videos.verify("red-green", "red-green").same) == (False, True)


def test_it_is_compacted_and_brought_up_to_date_without_encoding(released, tmp_path):
    videos, answers = released
    indexes = set(videos.path.glob("indexes/*"))
    videos.compact()
    assert (frames_of(videos), set(videos.path.glob("indexes/*"))) == (answers["frames"], indexes)
    for name in ("removed.mp4", "empty.mp4"):
        (tmp_path / "videos" / name).unlink()
    outcome = videos.extract(tmp_path / "videos")
    assert (outcome.done, outcome.moved, frames_of(videos)) == (0, 16, answers["frames"])
    assert videos.store.feature_names() == ["colours"]
    assert videos.store.feature("colours").get("trips/café.mp4").video.checksum
