"""Planning in batches and shares gives what planning everything at once gives, and looks at no more than it must."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from toy import COLOURS_FEATURE, colour_video

from reelseek import Collection
from reelseek.core import spool
from reelseek.extract import planning, sources
from reelseek.extract.found import Share
from reelseek.extract.planning import plan
from reelseek.extract.sampling import Framing
from reelseek.extract.sources import survey
from reelseek.store.feature import Feature
from reelseek.store.shard import Entry, Status, Video
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter


def test_a_spool_gives_back_what_it_set_aside(monkeypatch):
    monkeypatch.setattr(spool, "_HELD_ITEMS", 3)
    numbers = spool.Spool(range(10))
    assert (len(numbers), list(zip(numbers, numbers, strict=True))) == (10, [(n, n) for n in range(10)])
    assert list(spool.batches(numbers, 4)) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


def stored(collection):
    feature = collection.store.feature("colours")
    return {e.video.id: (e.video.path, e.frames.tolist()) for e in map(feature.entry, range(len(feature)))}


@pytest.mark.parametrize(("batch", "shares"), [(1, 1), (2, 3)])
def test_batches_and_shares_change_nothing(batch, shares, filled, folder, tmp_path, monkeypatch):
    shutil.copytree(filled.path, tmp_path / "in parts")
    in_parts = Collection(tmp_path / "in parts", device="cpu")
    (folder / "a.mp4").rename(folder / "z.mp4")
    (folder / "trips" / "c.mp4").unlink()
    shutil.copy(folder / "b.mp4", folder / "b again.mp4")
    (tmp_path / "a backup").mkdir()
    shutil.copy(folder / "b.mp4", tmp_path / "a backup" / "b.mp4")
    colour_video(tmp_path / "more" / "b.mp4", "cyan")
    given = [tmp_path / "a backup", folder, tmp_path / "more"]
    whole = filled.extract(given)
    assert (whole.done, whole.moved, whole.missing_videos) == (1, 1, ["trips/c.mp4"])
    assert sorted(stored(filled)) == ["b again.mp4", "b.mp4", "more/b.mp4", "trips/c.mp4", "z.mp4"]
    monkeypatch.setattr(planning, "BATCH_FILES", batch)
    monkeypatch.setattr(spool, "_HELD_ITEMS", batch)
    assert sum(in_parts.extract(given, shard=(number, shares)).done for number in range(shares)) == 1
    assert stored(in_parts) == stored(filled)
    assert in_parts.info().passed_over == filled.info().passed_over != []
    reruns = [in_parts.extract(shard=(number, shares)) for number in range(shares)]
    assert [video for outcome in reruns for video in outcome.missing_videos] == ["trips/c.mp4"]
    assert not list((in_parts.path / "claims").iterdir())


def test_imported_vectors_go_to_one_file_only(videos, tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "BATCH_FILES", 1)
    videos.import_vectors({"a": np.ones(4)}, feature="mine")
    files = [colour_video(tmp_path / place / "a.mp4", colour) for place, colour in (("x", "red"), ("y", "blue"))]
    assert [item.video.id for item in plan(videos.store, survey(files), ["colours"]).work] == ["a", "a.mp4"]


def test_a_share_looks_only_at_its_own_files(videos, tmp_path, monkeypatch):
    videos.import_vectors({"other": np.ones(1)}, feature="f")
    (tmp_path / "many").mkdir()
    for number in range(200):
        (tmp_path / "many" / f"{number}.mp4").touch()
    with ShardWriter(videos.store.feature("f")) as writer:
        for found in survey([tmp_path / "many"]):
            writer.add(Entry(Video(found.name, found.path, found.size, found.mtime_ns), pooled=np.ones(1)))
    asked, loaded, stamped, videos_of = [], [], sources._stamped, Feature.videos
    monkeypatch.setattr(sources, "_stamped", lambda name, path: asked.append(name) or stamped(name, path))
    monkeypatch.setattr(Feature, "videos", lambda self, at: loaded.extend(self.ids(at)) or videos_of(self, at))
    planned = plan(videos.store, survey([tmp_path / "many"], share=Share(3, 8)), ["f"])
    assert sorted(asked) == sorted(loaded) == sorted(item.video.id for item in planned.videos)
    assert (planned.due, 5 < planned.skipped < 60) == (0, True)


def test_writing_opens_the_feature_only_for_a_failure(filled, monkeypatch):
    store, feature = Store(filled.path), filled.store.feature("colours")
    a, b, planned_at = feature.get("a.mp4"), feature.get("b.mp4"), feature.last_revision
    monkeypatch.setattr(time, "time_ns", lambda: 5)  # A node whose clock is far behind.
    with monkeypatch.context() as patch:
        patch.delattr(Store, "feature")
        with ShardWriter.unopened(store, "colours", feature.identity, planned_at) as writer:
            writer.add(Entry(a.video, frames=b.frames, seconds=b.seconds, pooled=b.pooled))
    with ShardWriter.unopened(store, "colours", feature.identity, planned_at) as writer:
        writer.add(Entry(a.video, Status.FAILED, "too late"))
        writer.add(Entry(b.video, Status.FAILED, "broken"))
    now = store.feature("colours")
    assert [(now.get(name).status, len(now.get(name).frames)) for name in ("a.mp4", "b.mp4")] == [(0, 4), (1, 4)]


class WhichNode:
    """Its vector tells whether it runs on the late node. On the first, it waits until the late one has had work."""

    framing, batch_size, calls = Framing(16, 16), 1, 0

    def encode(self, pixels):
        is_late, sign = bool(os.environ.get("IS_LATE")), Path(os.environ["LATE_NODE_WORKED"])
        self.calls += 1
        if self.calls > 4 and is_late:
            sign.touch()
        give_up = time.monotonic() + 120
        while self.calls > 4 and not sign.exists():
            assert time.monotonic() < give_up
            time.sleep(0.1)
        return np.tile([1.0, is_late], (len(pixels), 1))


@pytest.mark.slow
def test_a_node_that_joins_gets_work(videos, tmp_path, cli, monkeypatch):
    pytest.importorskip("ray")
    from reelseek.benchmarks.two_nodes import one_node

    for number in range(24):
        colour_video(tmp_path / "videos" / f"{number}.mp4", ("red", 1 + number / 5))
    monkeypatch.setenv("LATE_NODE_WORKED", str(tmp_path / "sign"))
    with one_node() as nodes, ThreadPoolExecutor(1) as pool:
        options = "--features", "node=python:test_planning:WhichNode", "--ray", nodes.address, "--device", "cpu"
        driver = pool.submit(cli, "extract", "videos", *options, "--json", **nodes.settings)
        while not (videos.path / "features").exists() and not driver.done():
            time.sleep(0.1)
        nodes.add(IS_LATE="1")
        assert driver.result().rows[0]["done"] == 24
    assert set(videos.vectors()[:, 1] > 0) == {False, True}


@pytest.mark.slow
def test_ray_imports_nothing_from_the_working_folder(folder, tmp_path, cli):
    pytest.importorskip("ray")
    (tmp_path / "reelseek").mkdir()
    (tmp_path / "reelseek" / "__init__.py").write_text("raise SystemExit('the wrong package')")
    run = cli("extract", "videos", "--features", COLOURS_FEATURE, "--ray", "local", "--json", PYTHONSAFEPATH="1")
    assert run.rows[0]["done"] == 3
