"""Large features: the catalogue of keys, names found by their stems, and more shards than can stay mapped."""

import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek import ReelseekError
from reelseek.store import catalogue, mapping, shards
from reelseek.store.feature import Identity, keys_of
from reelseek.store.shard import Entry, Status, Video, write_shard
from reelseek.store.store import Store

IDS = [f"v{number}" for number in range(12)]
entries = st.tuples(st.sampled_from(IDS), st.integers(1, 4), st.sampled_from(Status))


def new_store(path):
    store = Store(path, create=True)
    store.define("f", Identity(1))
    return store


def commit(store, videos, value=1):
    write_shard(store.feature_folder("f"), [Entry(each, pooled=np.full(1, value), revision=1) for each in videos], 1)


@given(st.lists(st.lists(entries, min_size=1, max_size=8), min_size=1, max_size=5), st.integers(0, 12))
def test_shards_over_a_catalogue_read_as_the_newest_entries(commits, fewest):
    with tempfile.TemporaryDirectory() as folder, patch.object(catalogue, "FEWEST_TO_CATALOGUE", fewest):
        store, newest = new_store(Path(folder)), {}
        for number, listed in enumerate(commits):
            written = [Entry(Video(name), status, str(number), revision=revision) for name, revision, status in listed]
            write_shard(store.feature_folder("f"), written, 1)
            for entry in written:
                if entry.revision >= newest.get(entry.video.id, (0,))[0]:
                    newest[entry.video.id] = entry.revision, entry.status, entry.cause
            live = {name: facts for name, facts in newest.items() if facts[1] != Status.REMOVED}
            usable = {name for name, facts in live.items() if facts[1] <= Status.PARTIAL}
            for feature in (store.feature("f"), Store(folder).feature("f")):
                held = {name: feature.get(name) for name in IDS if feature.has(name)}
                assert {name: (each.revision, each.status, each.cause) for name, each in held.items()} == live
                assert {IDS[place] for place in np.flatnonzero(feature.find(keys_of(IDS)) >= 0)} == usable
                assert (feature.usable_count, sum(feature.count_by_shard.values())) == (len(usable), len(live))
                assert feature.keys.tolist() == keys_of(feature.ids()).tolist() == sorted(keys_of(list(live)).tolist())
                assert set(feature.removed_ids()) == newest.keys() - live.keys()
                assert feature.last_revision == max(facts[0] for facts in newest.values())


def test_a_catalogue_spares_reading_the_keys_unless_it_is_damaged_or_outdated(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "FEWEST_TO_CATALOGUE", 5)
    store, read, of_shard = new_store(tmp_path), [], catalogue.Entries.of_shard
    monkeypatch.setattr(catalogue.Entries, "of_shard", lambda shard, n: read.append(n) or of_shard(shard, n))

    def reopened():
        read.clear()
        return sorted(Store(tmp_path).feature("f").ids()), len(read)

    commit(store, map(Video, IDS[:10]))
    assert reopened() == (sorted(IDS[:10]), 1)
    commit(store, map(Video, IDS[10:]))
    assert reopened() == (sorted(IDS), 1)
    [path] = tmp_path.glob("features/f/*.catalogue")
    store.release()
    path.write_bytes(path.read_bytes()[:-60] + bytes(60))
    assert [reopened(), reopened()] == [(sorted(IDS), 2), (sorted(IDS), 0)]
    min(tmp_path.glob("features/f/*.h5")).unlink()
    assert reopened() == (sorted(IDS[10:]), 1)
    assert not list(tmp_path.glob("features/f/*.catalogue"))


def test_the_videos_that_names_could_mean_resolve_as_all_do(tmp_path):
    stored = ["a/Clip.MP4", "b/clip.mov", "1.10", "x/1.10.mp4", "ｗide.mkv", "café.mp4", ".dot", "a.b.c", "other"]
    store = new_store(tmp_path)
    commit(store, [*map(Video, stored), Video("imported", "/films/Long Name.avi")])
    names = ["clip", "CLIP.mov", "a\\clip", "1.10", "1.10.avi", "1", "wide", "cafe\u0301", ".dot", "a.b.c", "long name"]
    for name in names:
        few = store.video_names([name])
        assert few.candidates(name) == store.video_names().candidates(name)
        assert few.candidates(name) or name == "1"
        assert len(few) <= 2


def test_more_shards_than_mappings_take_turns(tmp_path, monkeypatch):
    store = new_store(tmp_path)
    for number in range(40):
        commit(store, [Video(f"v{number}")], number)
    before = len(mapping._addresses)
    monkeypatch.setattr(mapping, "MOST_MAPPED", before + 10)
    monkeypatch.setattr(shards, "_MOST_MAPPED_IN_TURN", 3)
    feature = store.feature("f")
    positions = feature.locate([f"v{number}" for number in range(40)])
    assert feature.pooled(positions).ravel().tolist() == list(range(40))
    assert len(mapping._addresses) <= before + 13
    for path in tmp_path.glob("features/f/*.h5"):
        path.unlink()
    assert feature.pooled(positions[:1]).tolist() == [[0]]
    with pytest.raises(ReelseekError, match="was compacted while it was being read"):
        feature.pooled(positions[20:21])
