"""An index on disk: damage, other processes, and disks that cannot be written to."""

import errno
import os
import shutil

import numpy as np
import pytest
from test_search import QUERIES, partition, pipeline, recall, scenes
from test_text_sides import zero_some_bytes
from toy import WORDS_FEATURE, word_vector

from reelseek import Collection, ReelseekError, SearchOptions
from reelseek.index import building
from reelseek.index.projection import fit_projection
from reelseek.index.saved import Shelf
from reelseek.index.upkeep import current_index


def reopened(videos):
    videos.store.release()
    return Collection(videos.path, device="cpu")


@pytest.mark.parametrize("damaged", ["*.codes", "*.rows", "*.dead", "manifest.json"])
def test_zeroed_bytes_never_change_an_answer(videos, put, damaged):
    put(WORDS_FEATURE, scenes(60))
    videos.search("a dog")
    videos.remove("v3", "v7")
    expected = videos.search(QUERIES, k=60)
    [path] = videos.path.glob(f"indexes/text/{damaged}")
    zero_some_bytes(path) if damaged != "*.dead" else path.write_bytes(bytes(16))
    assert reopened(videos).search(QUERIES, k=60) == expected


def test_an_older_snapshot_does_not_rewind_the_index(videos, put):
    put(WORDS_FEATURE, scenes(30))
    stale = Collection(videos.path, device="cpu").searcher.scorer(SearchOptions())
    put("words", {"new": word_vector("dog")})
    newest = pipeline(videos).index.contents
    assert current_index(stale)[1].contents == Shelf(stale.folder).read(stale.signature).contents == newest


def test_a_failed_index_keeps_no_query_bank(filled, tmp_path):
    (tmp_path / "bank.txt").write_text("\n".join(f"red thing {number}" for number in range(60)))
    expected = filled.search("red")
    with pytest.raises(ReelseekError, match="FAISS cannot make"):
        filled.index(query_bank=tmp_path / "bank.txt", factory="Nonsense")
    assert reopened(filled).search("red") == expected


def test_a_linked_index_folder_is_neither_written_nor_cleared(filled, tmp_path):
    precious = tmp_path / "elsewhere" / "0123456789abcdef.codes"
    precious.parent.mkdir()
    precious.write_text("mine")
    (filled.path / "indexes").mkdir(exist_ok=True)
    (filled.path / "indexes" / "text").symlink_to(precious.parent)
    assert filled.search("blue")[0].video_id == "b.mp4"
    with pytest.raises(ReelseekError, match="link that leads out"):
        filled.index()
    assert list(precious.parent.iterdir()) == [precious]


@pytest.mark.parametrize("cause", [errno.EROFS, errno.ENOSPC])
def test_search_needs_to_write_nothing(filled, monkeypatch, cause):
    """Root may write anywhere, so the refusal comes from the calls that would create something."""

    def refuse(path, *_, **__):
        raise OSError(cause, os.strerror(cause), path)

    before = sorted(filled.path.rglob("*"))
    create = os.open
    monkeypatch.setattr(os, "mkdir", refuse)
    monkeypatch.setattr(
        os, "open", lambda path, flags, *a, **k: (refuse if flags & os.O_CREAT else create)(path, flags)
    )
    assert filled.search("blue")[0].video_id == "b.mp4"
    assert filled.search_like("a.mp4", k=1)[0].video_id in ("b.mp4", "trips/c.mp4")
    assert sorted(filled.path.rglob("*")) == before


def test_a_store_may_lie_in_any_folder(filled, tmp_path):
    moved = shutil.copytree(filled.path, tmp_path / "vidéos 猫")
    assert Collection(moved, device="cpu").search("blue")[0].video_id == "b.mp4"
    assert Shelf(moved / "indexes" / "text").read(pipeline(filled).corpus.signature).partitions[0].size == 3


def test_a_large_store_gets_fast_scan_codes_unasked(videos, put, monkeypatch):
    monkeypatch.setattr(building, "FLAT_UP_TO_VALUES", 1000)
    monkeypatch.setattr(building, "_FAST_SCAN_FROM_VALUES", 1000)
    put(WORDS_FEATURE, scenes(3000))
    assert recall(videos) >= 0.97
    assert "x4fs" in partition(videos).kind


@pytest.mark.parametrize("width", [200, 2100])
def test_a_projection_drops_dimensions_but_keeps_the_scores(width):
    random = np.random.default_rng(0)
    videos = (random.normal(size=(600, 40)) @ random.normal(size=(40, width)) + 5).astype(np.float32)
    queries = random.normal(size=(50, width)).astype(np.float32)
    projection = fit_projection(videos, queries[:40])
    scores = (
        projection.queries(queries[40:]) @ projection.videos(videos).T + (queries[40:] @ projection.centre)[:, None]
    )
    assert projection.for_videos.shape == (width, 48)
    assert scores == pytest.approx(queries[40:] @ videos.T, abs=0.1)
