"""No default loses vectors or a user's file, and a name never falls to the wrong video."""

import gc
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from toy import COLOURS, COLOURS_FEATURE, colour_video

from reelseek import Collection, ReelseekError
from reelseek.extract.on_demand import stored_entries
from reelseek.store import compaction
from reelseek.store.feature import Identity
from reelseek.store.shard import Entry, Status, Video
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter


def ids(videos, feature="colours"):
    return sorted(videos.store.feature(feature).ids())


def colour_of(videos, video_id):
    return list(COLOURS)[videos.store.feature("colours").get(video_id).frames[0].argmax()]


def damage(shard):
    content = bytearray(shard.read_bytes())
    content[-3] ^= 1
    shard.write_bytes(content)


def stock(videos, *entries):
    """Put entries in a feature ``f``. A name stands for a sound video in /videos."""
    store = Store(videos.path, create=True)
    store.define("f", Identity(2))
    with ShardWriter(store.feature("f")) as writer:
        for each in entries:
            writer.add(Entry(Video(each, f"/videos/{each}"), pooled=np.ones(2)) if isinstance(each, str) else each)
    return writer.written


def test_links_to_an_unplugged_disk_and_a_spoilt_file_keep_their_vectors(videos, folder, tmp_path):
    links = tmp_path / "links"
    links.mkdir()
    for name in ("a.mp4", "b.mp4"):
        (links / name).symlink_to(folder / name)
    videos.extract(links, features=COLOURS_FEATURE)
    folder.rename(tmp_path / "unplugged")
    assert videos.extract(links).missing_videos == ["a.mp4", "b.mp4"]
    (tmp_path / "unplugged").rename(folder)
    (folder / "b.mp4").write_text("spoilt")
    assert (videos.extract(links).skipped, videos.extract(links).skipped) == (1, 2)
    assert [colour_of(videos, name) for name in ids(videos)] == ["red", "green"]
    [problem] = videos.info().problems
    assert (problem.video_id, problem.status, "from before the file" in problem.cause) == ("b.mp4", "partial", True)


def test_a_failure_loses_to_good_rows_that_another_run_stored_meanwhile(videos):
    stock(videos)
    with ShardWriter(videos.store.feature("f")) as slow:
        stock(videos, "a.mp4")
        slow.add(Entry(Video("a.mp4", "/videos/a.mp4", size=-1), Status.FAILED, "unplugged"))
    assert videos.store.feature("f").get("a.mp4").status == Status.DONE


def test_removing_a_name_again_does_not_reach_its_namesakes(videos):
    stock(videos, "intro.mp4", "trip/intro.mp4", "intro.mov")
    assert videos.remove("intro.mp4") == 1
    for _ in range(2):
        with pytest.raises(ReelseekError, match=r"intro\.mp4 \(removed\)"):
            videos.remove("intro.mp4")
        videos.compact()
    assert ids(videos, "f") == ["intro.mov", "trip/intro.mp4"]


def test_a_failed_video_another_format_or_a_file_is_not_answered_by_a_namesake(videos, tmp_path, monkeypatch):
    stock(videos, "2023/attempt.mp4", "b.mp4", "c.mp4", Entry(Video("attempt.mp4"), Status.FAILED, "no header"))
    feature = videos.store.feature("f")
    for name, cause in {"attempt.mp4": "could not be read: no header", "b.mov": "not in the store"}.items():
        with pytest.raises(ReelseekError, match=cause):
            stored_entries(feature, [name])
    with pytest.raises(ReelseekError, match=r"attempt\.mp4"):
        feature.locate(["attempt.mp4"])
    monkeypatch.chdir(tmp_path)
    Path("c.mp4").touch()
    stem, file = stored_entries(feature, ["b", "c.mp4"])
    assert (stem.video.id, file) == ("b.mp4", None)
    with pytest.raises(ReelseekError, match=r"both a file here and the id of '/videos/c\.mp4'"):
        videos.remove("c.mp4")


def test_remove_names_its_videos_and_asks_about_missing_ones(videos, tmp_path):
    from typer.testing import CliRunner

    from reelseek.cli import app

    def remove(*arguments, answer=None):
        return CliRunner().invoke(app, ["remove", "--store", str(videos.path), *arguments], input=answer)

    stock(videos, "a.mp4", "b.mp4", "c.mp4")
    assert remove("a").stdout == "Removed the vectors of 1 video: a.mp4.\n"
    for answer in (None, "n\n"):
        refused = remove("--missing", answer=answer)
        assert "missing: b.mp4: /videos/b.mp4" in refused.stderr
        assert ("--yes" in str(refused.exception), ids(videos, "f")) == (True, ["b.mp4", "c.mp4"])
    assert (remove("--missing", answer="y\n").exit_code, ids(videos, "f")) == (0, [])
    stock(videos, "d.mp4")
    assert json.loads(remove("--missing", "--yes", "--json").stdout) == {"removed": 1, "videos": ["d.mp4"]}


def test_a_removed_video_stays_out_until_named_or_changed(filled, folder):
    filled.remove("a", "b")
    filled.compact()
    os.utime(folder / "a.mp4", (5, 5))
    moved = folder.rename(folder.with_name("moved"))
    assert filled.extract(moved).passed_over == {"removed from the store": 2}
    colour_video(moved / "b.mp4", "cyan")
    assert filled.extract([moved, moved / "a.mp4"]).done == 2
    assert sorted(colour_of(filled, name) for name in ids(filled)) == ["cyan", "red", "yellow"]


@pytest.mark.parametrize("name", ["a.npz", "a.h5", "a.parquet"])
def test_export_replaces_a_file_only_when_told(videos, tmp_path, name):
    stock(videos, "a.mp4")
    (tmp_path / name).write_text("mine")
    with pytest.raises(ReelseekError, match=r"already exists.*--overwrite"):
        videos.export(tmp_path / name)
    assert (tmp_path / name).read_text() == "mine"
    videos.export(tmp_path / name, overwrite=True)
    assert videos.import_vectors(tmp_path / name, feature="g").videos == 1


def test_import_replaces_vectors_only_when_told(videos):
    frames = np.arange(4.0).reshape(2, 2)
    stock(videos, Entry(Video("a.mp4", "/videos/a.mp4"), frames=frames, seconds=np.arange(2), pooled=frames[0]))
    with pytest.raises(ReelseekError, match=r"other vectors for a\.mp4.*--overwrite"):
        videos.import_vectors({"new": [1, 1], "a": [5, 6]}, feature="f")
    assert (ids(videos, "f"), videos.store.feature("f").get("a.mp4").frames.tolist()) == (["a.mp4"], frames.tolist())
    assert videos.import_vectors({"a": frames}, feature="f").videos == 1
    videos.import_vectors({"a": [5, 6]}, feature="f", overwrite=True)
    entry = videos.store.feature("f").get("a.mp4")
    assert (entry.pooled.tolist(), entry.video.path) == ([5, 6], "/videos/a.mp4")


def test_a_damaged_shards_rows_are_neither_moved_nor_exported(filled, folder, tmp_path):
    [shard] = filled.path.glob("features/colours/*.h5")
    damage(shard)
    videos = Collection(filled.path, device="cpu")
    with pytest.raises(ReelseekError, match="damaged"):
        videos.export(tmp_path / "a.npz")
    outcome = videos.extract(folder.rename(tmp_path / "moved"))
    assert (outcome.done, outcome.moved) == (3, 0)


def test_check_does_not_bring_removed_videos_back(videos):
    [first] = stock(videos, "a.mp4", "b.mp4")
    videos.remove("a.mp4")
    [tombstones] = set(first.parent.glob("*.h5")) - {first}
    tombstones.write_bytes(bytes(100))
    assert (videos.check().damaged, ids(videos, "f")) == ([f"f/{tombstones.name}"], ["b.mp4"])


def test_a_writer_that_outlives_its_feature_leaves_nothing_to_adopt(videos):
    stock(videos, "a.mp4")
    late = ShardWriter(videos.store.feature("f"))
    late.add(Entry(Video("b.mp4"), pooled=np.ones(2)))
    videos.remove(feature="f")
    with pytest.raises(ReelseekError, match="was removed"):
        late.commit()
    videos.store.define("f", Identity(2, "python:other:Encoder"))
    with pytest.raises(ReelseekError, match="was removed"):
        late.commit()
    assert ids(videos, "f") == []


def test_shards_that_lost_their_identity_are_not_adopted(videos):
    stock(videos, "a.mp4")
    (videos.path / "features/f/feature.json").unlink()
    with pytest.raises(ReelseekError, match=r"holds shards but no feature\.json"):
        videos.import_vectors({"b": [1, 2]}, feature="f")


@pytest.mark.parametrize(
    "text", ["", "[]", "null", "{}", '{"dim": "2"}', '{"dim": 0}', '{"dim": 3}', '{"dim": 2, "colour": 1}']
)
def test_an_odd_identity_is_named_and_its_feature_can_be_removed(videos, text):
    stock(videos, "a.mp4")
    file = videos.path / "features/f/feature.json"
    file.write_text(text)
    with pytest.raises(ReelseekError) as refusal:
        videos.info()
    assert str(file) in str(refusal.value)
    videos.remove(feature="f")
    assert videos.info().features == []


def test_leftovers_are_cleared_but_no_link_is_followed(videos, tmp_path):
    stock(videos, "a.mp4")
    videos.import_vectors({"a": [1, 2]}, feature="g")
    root, outside = videos.path, tmp_path / "outside"
    files = {
        "indexes/like-g/manifest.json": "{}",
        "indexes/both/manifest.json": '{"features": ["f", "g"]}',
        "indexes/like-f/manifest.json": "{}",
        "claims/killed.json": "{}",
        ".1.writing/upload.mp4": "",
        "models/m/.2.writing": "",
        "features/f/unfinished/3.npz": "",
        "../outside/.4.writing": "",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    for name in ("indexes/plain-g", "models/linked"):
        (root / name).symlink_to(outside)
    for path in [*root.rglob("*"), outside / ".4.writing"]:
        os.utime(path, (0, 0))
    videos.remove(feature="g")
    videos.compact()
    left = [name for name in [*files, "indexes/plain-g"] if (root / name).exists()]
    assert left == ["indexes/like-f/manifest.json", "../outside/.4.writing"]
    shutil.rmtree(root / "indexes")
    (root / "indexes").symlink_to(outside)
    (outside / "like-f").mkdir()
    videos.remove(feature="f")
    assert (outside / "like-f").exists()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_file_is_deleted_or_renamed_while_mapped(filled, folder, monkeypatch):
    checked, mapped = [], []

    def checking(real):
        def call(path, *rest, dir_fd=None):
            name = str(Path(f"/proc/self/fd/{dir_fd}").readlink() / path if dir_fd else path)
            checked.append(name)
            if name.startswith(str(filled.path)) and name in Path("/proc/self/maps").read_text():
                mapped.append(name)
            return real(path, *rest, **({"dir_fd": dir_fd} if dir_fd else {}))

        return call

    for name in ("unlink", "rename"):
        monkeypatch.setattr(os, name, checking(getattr(os, name)))
    monkeypatch.setattr(compaction, "MOST_SMALL_SHARDS", 1)

    def spoil_and_check():
        damage(max(filled.path.glob("features/colours/*.h5")))
        filled.check()

    def index():
        filled.index(factory="SQ8")

    steps = [
        index,
        lambda: filled.import_vectors({"new": np.ones((2, 8))}, feature="colours"),
        lambda: filled.remove("a"),
        filled.compact,
        index,
        lambda: filled.extract(folder.rename(folder.with_name("moved"))),
        lambda: filled.import_vectors({"newer": np.ones((2, 8))}, feature="colours"),
        spoil_and_check,
    ]
    gc.disable()
    try:
        for step in steps:
            assert filled.search("blue")[0].video_id == "b.mp4"
            step()
        filled.import_vectors({"last": np.ones((2, 8))}, feature="colours")
        index()
        filled.search("blue")
        filled.remove(feature="colours")
    finally:
        gc.enable()
    assert {".h5", ".codes"} <= {Path(name).suffix for name in checked}
    assert mapped == []


def test_exports_to_a_full_disk_name_the_path_and_leave_nothing(videos, tmp_path):
    videos.import_vectors({f"v{number}": np.ones((9, 600)) for number in range(20)}, feature="f")
    program = (
        "import resource, sys; from reelseek import Collection\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))\n"
        "for target in sys.argv[2:]:\n"
        "    try: Collection(sys.argv[1]).export(target, per_frame=True)\n"
        "    except OSError as error: print(error.filename)"
    )
    targets = [str(tmp_path / "out" / name) for name in ("a.h5", "a.npz", "a.parquet", "folder")]
    done = subprocess.run(
        [sys.executable, "-c", program, videos.path, *targets], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout.split(), list((tmp_path / "out").iterdir())) == (0, targets, [])


def test_hints_name_the_store_that_was_given(tmp_path, monkeypatch):
    with pytest.raises(ReelseekError, match=r"`reelseek extract VIDEOS --store '.*/my store'`.*REELSEEK_STORE"):
        Store(tmp_path / "my store")
    monkeypatch.setenv("REELSEEK_STORE", str(tmp_path / "my store"))
    with pytest.raises(ReelseekError, match=r"my store'\. Make one with `reelseek extract VIDEOS`"):
        Store()
