import json
import os
import subprocess
import sys
import tempfile

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek import ReelseekError
from reelseek.store import compaction, maintenance
from reelseek.store.feature import Identity
from reelseek.store.shard import Entry, Video
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter

ARRAYS = {
    name: np.random.default_rng(n).normal(size=(n + 9, 6)).astype(np.float16)
    for n, name in enumerate(["007", "1.10", "NA", "a b/c_1"])
}


def contents(videos, feature):
    stored = videos.store.feature(feature)
    return {entry.video.id: entry for entry in map(stored.entry, stored.usable)}


@pytest.mark.slow
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["put", "put", "remove", "compact"]),
            st.sampled_from(["a", "b", "é/c", "007"]),
            st.integers(1, 4),
        ),
        max_size=12,
    )
)
def test_the_store_behaves_like_a_dict(steps):
    with tempfile.TemporaryDirectory() as folder:
        store, expected = Store(folder, create=True), {}
        store.define("f", Identity(2))
        for number, (action, name, rows) in enumerate(steps):
            if action == "put":
                expected[name] = np.full((rows, 2), number, np.float16)
                with ShardWriter(store.feature("f")) as writer:
                    writer.add(
                        Entry(Video(name), frames=expected[name], seconds=np.arange(rows), pooled=expected[name][0])
                    )
            elif action == "compact":
                assert compaction.compact(store).shards_after <= 1
            elif expected.pop(name, None) is not None:
                maintenance.remove(store, [name])
            found = Store(folder).feature("f")
            assert {name: found.get(name).frames.tolist() for name in found.ids()} == {
                n: v.tolist() for n, v in expected.items()
            }


def test_a_reader_keeps_its_snapshot_through_compaction(videos, put):
    for name, array in ARRAYS.items():
        put("f", {name: array})
    before = videos.store.feature("f")
    videos.remove("007")
    assert (videos.compact().shards_after, len(videos.store.feature("f"))) == (1, 3)
    assert np.array_equal(before.get("007").frames, ARRAYS["007"])


def test_compaction_clears_abandoned_files_but_not_a_writers(videos, put, monkeypatch):
    put("f", ARRAYS)
    abandoned, open_now, committed = (videos.store.feature_folder("f") / f".{name}.writing" for name in "abc")
    for path in (abandoned, open_now, committed):
        path.touch()
    os.utime(abandoned, (0, 0))
    walk = os.walk

    def commit_once_listed(folder):
        listed = list(walk(folder))
        committed.unlink()
        return listed

    monkeypatch.setattr(os, "walk", commit_once_listed)
    videos.compact()
    assert [path.exists() for path in (abandoned, open_now, committed)] == [False, True, False]


def test_compaction_cut_short_brings_nothing_back(videos, put, monkeypatch):
    put("f", ARRAYS)
    videos.remove("NA")
    unlink = type(videos.path).unlink

    def fail_on_the_oldest(path, **options):
        if path == videos.store.feature("f").shards[0].path:
            raise KeyboardInterrupt
        unlink(path, **options)

    monkeypatch.setattr(type(videos.path), "unlink", fail_on_the_oldest)
    with pytest.raises(KeyboardInterrupt):
        videos.compact()
    assert sorted(contents(videos, "f")) == ["007", "1.10", "a b/c_1"]


def test_check_finds_damage_and_the_next_run_redoes_just_that(videos, folder):
    videos.extract(folder / "a.mp4", features="colours=python:toy:Colours")
    videos.extract(folder)
    first = videos.store.feature("colours").shards[0].path
    content = bytearray(first.read_bytes())
    content[-3] ^= 1
    first.write_bytes(content)
    with pytest.raises(ReelseekError, match="damaged"):
        videos.compact()
    assert videos.check().damaged == [f"colours/{first.name}"]
    outcome = videos.extract(folder)
    assert (outcome.done, outcome.skipped, videos.check().damaged) == (1, 2, [])


def test_remove_missing_and_whole_features(filled, folder):
    (folder / "a.mp4").unlink()
    assert filled.remove("c", missing=True) == 2
    assert [hit.video_id for hit in filled.search("red")] == ["b.mp4"]
    assert (filled.remove(feature="colours"), filled.info().features) == (1, [])


def test_newer_formats_and_other_folders_are_refused(filled, folder):
    (filled.path / "reelseek.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(ReelseekError, match=r"has format 2.*Upgrade"):
        Store(filled.path)
    with pytest.raises(ReelseekError, match="is not a reelseek store"):
        Store(folder, create=True)


@pytest.mark.parametrize("per_frame", [False, True])
@pytest.mark.parametrize(
    ("name", "format"), [("a.parquet", None), ("a.npz", None), ("a.h5", None), ("npy", None), ("big", "bigfile")]
)
def test_every_format_round_trips(videos, put, tmp_path, name, format, per_frame):
    put("f", ARRAYS)
    videos.export(tmp_path / name, per_frame=per_frame, format=format)
    assert videos.import_vectors(tmp_path / name, feature="g", per_frame=per_frame).videos == 4
    for video_id, entry in contents(videos, "g").items():
        assert entry.pooled == pytest.approx(ARRAYS[video_id].astype(float).mean(0), abs=1e-3)
        assert np.array_equal(entry.frames, ARRAYS[video_id][: None if per_frame else 0])


def test_scattered_parquet_rows_are_gathered_in_time_order(videos, tmp_path):
    columns = {
        "video_id": [7, 8, 7],
        "seconds": [2.5, 0, 0.5],
        "vector": [[1, 2], [3, 4], [5, 6]],
        "path": ["/v/7.mp4", None, "/v/7.mp4"],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    videos.import_vectors(tmp_path / "a.parquet", feature="f")
    entry = contents(videos, "f")["7"]
    assert (entry.frames.tolist(), entry.seconds.tolist(), entry.video.path) == (
        [[5, 6], [1, 2]],
        [0.5, 2.5],
        "/v/7.mp4",
    )


def test_importing_the_same_vectors_again_may_add_their_paths(videos, tmp_path):
    videos.import_vectors({"a": [1, 2]}, feature="f")
    pq.write_table(pa.table({"video_id": ["a"], "vector": [[1, 2]], "path": ["/v/a.mp4"]}), tmp_path / "a.parquet")
    videos.import_vectors(tmp_path / "a.parquet", feature="f")
    assert videos.store.feature("f").paths() == ["/v/a.mp4"]


def test_imports_join_stored_videos_by_stem(filled, put):
    put("f", {"a": np.ones(3), "c": np.ones(3)})
    assert sorted(contents(filled, "f")) == ["a.mp4", "trips/c.mp4"]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([[1, 2], [1, np.nan]], "video 'b', row 2: holds NaN"),
        ([[1, 1e6]], r"video 'b', row 1: 1e\+06 overflows"),
        ([[1e-8, -2e-8]], "video 'b': its largest value, 2e-08, is too small"),
        ([[1, 2, 3]], "video 'b': 3 values wide, but the feature is 2"),
        ([[[1, 2]]], r"video 'b': expected numbers shaped"),
        (np.array([{}], object), "Cannot read"),
    ],
)
def test_bad_vectors_are_refused_and_nothing_is_kept(videos, put, bad, message):
    with pytest.raises(ReelseekError, match=message):
        put("f", {"a": np.ones((2, 2)), "b": np.array(bad)})
    assert videos.info().features == []


def test_arrays_are_imported_from_a_mapping(videos):
    assert videos.import_vectors({7: [[1, 2], [3, 4]], "b": np.array([5, 6])}, feature="f", fps=2).frames == 2
    stored = contents(videos, "f")
    assert (stored["7"].seconds.tolist(), stored["7"].pooled.tolist()) == ([0, 0.5], [2, 3])
    for source, cause in ((np.ones((2, 2)), "not ndarray"), ({"c": [[1], [1, 2]]}, "'c' are not an array")):
        with pytest.raises(ReelseekError, match=cause):
            videos.import_vectors(source, feature="f")


def test_many_small_shards_are_merged_unasked(videos, monkeypatch):
    monkeypatch.setattr(compaction, "MOST_SMALL_SHARDS", 4)
    for number in range(5):
        videos.import_vectors({number: [number, 1]}, feature="f")
        if number == 1:
            videos.remove("0")
    assert {name: entry.pooled[0] for name, entry in contents(videos, "f").items()} == {"1": 1, "2": 2, "3": 3, "4": 4}
    assert videos.info().features[0].shards <= 3


def test_one_long_path_widens_no_column(videos):
    store = Store(videos.path, create=True)
    store.define("f", Identity(2))
    with ShardWriter(store.feature("f")) as writer:
        for number in range(2000):
            writer.add(Entry(Video(str(number), "/v" * (1 if number else 2000)), pooled=np.ones(2)))
    feature = store.feature("f")
    assert sum(shard.size for shard in feature.shards) + feature.column("path").nbytes < 2000 * 200
    assert sorted(map(len, feature.paths()))[-2:] == [2, 4000]


def test_reading_a_store_imports_nothing_heavy(videos):
    videos.import_vectors(ARRAYS, feature="f")
    program = (
        "import sys, reelseek, reelseek.extract.on_demand\n"
        "print(reelseek.Collection(sys.argv[1]).info().videos,"
        "*{'torch', 'h5py', 'pyarrow', 'pandas', 'av'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", program, videos.path], text=True) == "4\n"


def test_an_encoders_name_declares_its_width(videos, put):
    with pytest.raises(ReelseekError, match="the feature is 512 wide"):
        put("clip", {"a": np.ones(768)})


def test_exported_names_stay_inside_the_folder(videos, tmp_path):
    pq.write_table(pa.table({"video_id": ["../out"], "vector": [[1.0]]}), tmp_path / "a.parquet")
    videos.import_vectors(tmp_path / "a.parquet", feature="f")
    videos.export(tmp_path / "npy")
    assert [path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.npy")] == ["npy/_../out.npy"]


def test_plain_h5py_reads_a_shard(videos, put):
    put("f", ARRAYS)
    with h5py.File(next(videos.path.glob("features/f/*.h5"))) as shard:
        row = shard["videos"]["id"].tolist().index(b"NA")
        assert np.array_equal(shard["frames"][slice(*shard["offsets"][row : row + 2])], ARRAYS["NA"])


def test_a_users_own_handle_on_a_file_is_no_obstacle(videos, put, tmp_path):
    put("f", ARRAYS)
    videos.export(tmp_path / "a.h5")
    with h5py.File(next(videos.path.glob("features/f/*.h5"))), h5py.File(tmp_path / "a.h5"):
        assert len(Store(videos.path).feature("f")) == 4
        assert videos.import_vectors(tmp_path / "a.h5", feature="g").videos == 4


@pytest.mark.parametrize("layout", ["stacked.npz", "stacked.h5", "groups.h5", "links.h5", "tensors"])
def test_layouts_that_researchers_keep(videos, tmp_path, layout):
    import torch

    ids, rows, path = ["007", "é"], np.arange(12.0).reshape(2, 2, 3), tmp_path / layout
    if layout == "stacked.npz":
        np.savez(path, features=rows, ids=ids)
    elif layout == "tensors":
        path.mkdir()
        for name, frames in zip(ids, rows, strict=True):
            torch.save(torch.tensor(frames).bfloat16(), path / f"{name}.pt")
    else:
        with h5py.File(path, "w") as file:
            if layout == "stacked.h5":
                file["video_ids"], file["x"] = ids, rows
            elif layout == "groups.h5":
                file["007/features"], file["é/features"] = rows
            else:
                rows[1] = file["007"] = rows[0]
                file["é"] = h5py.SoftLink("/007")
    videos.import_vectors(path, feature="f")
    assert [contents(videos, "f")[name].frames.tolist() for name in ids] == rows.tolist()


def test_files_that_cannot_be_imported_whole(videos, tmp_path):
    import torch

    np.savez(tmp_path / "short.npz", ids=["a", "b"], x=np.ones((3, 4)))
    torch.save({"a": torch.ones(3)}, tmp_path / "dict.pt")
    torch.save(Video("a class"), tmp_path / "object.pt")
    with h5py.File(tmp_path / "outside.h5", "w") as file:
        file["a"], file["b"] = np.ones(3), h5py.ExternalLink("other.h5", "b")
    causes = {"short.npz": "do not fit", "dict.pt": "one tensor", "object.pt": "one tensor", "outside.h5": "'b' points"}
    for name, cause in causes.items():
        with pytest.raises(ReelseekError, match=cause):
            videos.import_vectors(tmp_path / name, feature="f")


def test_ids_saved_as_python_objects_are_refused_with_the_remedy(put):
    with pytest.raises(ReelseekError, match=r"'ids' holds Python objects\. Save ids as np\.array\(ids, dtype=str\)"):
        put("f", {"ids": np.array(["a", "b"], object), "features": np.ones((2, 4))})
