"""A store follows its sources, and the same content is never encoded twice."""

import json
import os
import queue
import shutil
import threading
from dataclasses import replace

import av
import numpy as np
import pytest
from toy import COLOURS, COLOURS_FEATURE, colour_video, flat, write

from reelseek import Collection, ReelseekError
from reelseek.core.files import fingerprint
from reelseek.extract import watching
from reelseek.extract.feature_settings import settle_features
from reelseek.store.feature import Identity
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter


def paths(videos):
    feature = videos.store.feature("colours")
    return dict(zip(feature.ids(), feature.paths(), strict=True))


def below(folder):
    return {name: str(folder / name) for name in ("a.mp4", "b.mp4", "trips/c.mp4")}


def test_a_bare_extract_catches_up_and_reports_what_has_gone(filled, folder, tmp_path, cli):
    colour_video(folder / "new.mp4", "cyan")
    (folder / "a.mp4").unlink()
    (folder / "notes.pdf").write_text("notes")
    outcome = filled.extract()
    assert (outcome.done, outcome.skipped, outcome.missing_videos) == (1, 2, ["a.mp4"])
    assert (list(outcome.passed_over.values()), filled.info().sources) == ([1], [str(folder)])
    assert [each.path for each in filled.info().passed_over] == [str(folder / "notes.pdf")]
    said = cli("extract").stdout
    assert "Passed over 1 file" in said
    assert "missing: a.mp4" in said
    assert str(folder / "notes.pdf") in cli("info", "--passed-over").stdout
    folder.rename(tmp_path / "unplugged")
    assert (filled.extract().missing, filled.info().videos) == (4, 4)
    filled.remove(source=folder)
    with pytest.raises(ReelseekError, match="remembers no sources"):
        filled.extract()


def test_touching_and_copying_encode_nothing_and_a_dead_path_gives_way(filled, folder, tmp_path):
    os.utime(folder / "a.mp4", (5, 5))
    assert filled.extract().skipped == 3
    copy = shutil.copytree(folder, tmp_path / "new disk", copy_function=shutil.copyfile)
    assert (filled.extract(copy).done, paths(filled)) == (0, below(copy))
    outcome = filled.extract()
    assert (outcome.done, outcome.passed_over, paths(filled)) == (0, {"a copy of a stored video": 3}, below(copy))
    shutil.rmtree(copy)
    outcome = filled.extract()
    assert (outcome.done, outcome.missing, paths(filled)) == (0, 0, below(folder))
    shutil.copyfile(folder / "a.mp4", folder / "twin.mp4")
    assert (filled.extract().done, len(paths(filled))) == (0, 4)


def test_an_edit_that_the_samples_miss_is_encoded_again(videos, tmp_path):
    file = write(tmp_path / "raw.avi", [flat("red", (256, 256))] * 9, 1, codec="rawvideo", pix_fmt="bgr24")
    videos.extract(file, features=COLOURS_FEATURE)
    before, content = fingerprint(file), bytearray(file.read_bytes())
    content[50_000] ^= 1
    file.write_bytes(content)
    assert (fingerprint(file), videos.extract().done) == (before, 1)


def test_an_export_imported_elsewhere_is_not_encoded_again(filled, folder, tmp_path):
    filled.export(tmp_path / "a.parquet", per_frame=True)
    other = Collection(tmp_path / "other", device="cpu")
    other.import_vectors(tmp_path / "a.parquet", feature=COLOURS_FEATURE)
    copy = shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copyfile)
    assert (other.extract(folder).skipped, other.extract(copy).skipped, paths(other)) == (3, 3, below(copy))
    assert other.store.identity("colours") == filled.store.identity("colours")
    # Pooled vectors are not what extraction makes, so it still has work to do.
    filled.export(tmp_path / "pooled.parquet")
    pooled = Collection(tmp_path / "pooled", device="cpu")
    pooled.import_vectors(tmp_path / "pooled.parquet", feature=COLOURS_FEATURE)
    assert pooled.store.feature("colours").get("a.mp4").video.fingerprint == fingerprint(folder / "a.mp4")
    assert (pooled.extract(folder).done, paths(pooled)) == (3, below(folder))


def test_dates_are_stored_and_an_older_store_gains_them_without_encoding(videos, folder):
    with av.open(str(folder / "a.mp4")) as source, av.open(str(folder / "dated.mkv"), "w") as target:
        target.metadata["com.apple.quicktime.creationdate"] = "2024-05-31T23:30:00-07:00"
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = stream
            target.mux(packet)

    def dates():
        feature = videos.store.feature("colours")
        return dict(zip(feature.ids(), map(str, feature.recorded), strict=True))

    videos.extract([folder / "a.mp4", folder / "dated.mkv"], features=COLOURS_FEATURE)
    assert dates() == {"a.mp4": "NaT", "dated.mkv": "2024-05-31T23:30:00"}
    entry = videos.store.feature("colours").get("dated.mkv")
    with ShardWriter(videos.store.feature("colours")) as writer:
        writer.add(replace(entry, video=replace(entry.video, checksum=0, recorded="")))
    assert dates()["dated.mkv"] == "NaT"
    assert videos.extract().skipped == 2
    assert videos.store.feature("colours").get("dated.mkv").video == entry.video
    assert entry.video.recorded == "2024-05-31T23:30:00-07:00"


@pytest.mark.slow
def test_watching_waits_for_a_copy_to_end_and_follows_renames(videos, tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "SETTLE_SECONDS", 1.0)
    content = colour_video(tmp_path / "whole.mp4", *COLOURS).read_bytes()
    inbox, stop, outcomes = tmp_path / "inbox", threading.Event(), queue.Queue()
    inbox.mkdir()
    updates = videos.watch(inbox, features=COLOURS_FEATURE, stop=stop)
    assert next(updates).done == 0
    thread = threading.Thread(target=lambda: list(map(outcomes.put, updates)))
    thread.start()
    try:
        with (inbox / "a.mp4").open("wb", buffering=0) as file:
            for part in np.array_split(np.frombuffer(content, np.uint8), 30):
                file.write(part.tobytes())
                stop.wait(0.07)
        first = outcomes.get(timeout=120)
        assert (first.done, first.partial, first.failed, first.frames) == (1, 0, 0, 16)
        (inbox / "a.mp4").rename(inbox / "b.mp4")
        second = outcomes.get(timeout=120)
        assert (second.done, second.moved, second.missing) == (0, 1, 0)
        (inbox / "b.mp4").unlink()
        assert outcomes.get(timeout=120).missing_videos == ["b.mp4"]
    finally:
        stop.set()
        thread.join()


def test_a_new_store_gets_clip_and_a_sparse_siglip2_and_others_keep_their_features(videos, tmp_path):
    def rates(features=(), **sampling):
        settled = settle_features(store, features, sampling)
        return {each.name: (each.sampling.fps, each.sampling.least_frames) for each in settled}

    store = Store(videos.path, create=True)
    assert rates() == {"clip": (1, 0), "siglip2": (0.25, 4)}
    assert rates(fps=2) == {"clip": (2, 0), "siglip2": (0.25, 4)}
    assert (rates(["clip"]), rates(["siglip2"], fps=2)) == ({"clip": (1, 0)}, {"siglip2": (2, 0)})
    videos.import_vectors({"a": np.ones(512)}, feature="clip")
    assert list(rates()) == ["clip"]
    videos.import_vectors({"a": np.ones(768)}, feature="siglip2")
    assert videos.export(tmp_path / "a.npz").feature == "clip"


def test_a_strangers_store_runs_no_code_and_reads_no_folder(videos, folder, tmp_path, monkeypatch):
    marker = tmp_path / "imported"
    (tmp_path / "stranger.py").write_text(f"open({str(marker)!r}, 'w').close()\nfrom toy import Colours")
    monkeypatch.syspath_prepend(tmp_path)
    store = Store(videos.path, create=True)
    store.define("f", Identity(8, "python:stranger:Colours", text_aligned=True))
    videos.import_vectors({"red": np.eye(8)[:1], "blue": np.eye(8)[2:3]}, feature="f")
    store.library_file("sources").parent.mkdir(exist_ok=True)
    store.library_file("sources").write_text(json.dumps([[str(folder)]]))
    with pytest.raises(ReelseekError, match="sources that you have not named"):
        videos.extract()
    for use in (
        lambda: videos.search("blue"),
        lambda: videos.search_like(folder / "a.mp4"),
        lambda: videos.extract(folder),
        lambda: videos.extract(folder, features="f"),
    ):
        with pytest.raises(ReelseekError, match="`reelseek trust python:stranger:Colours`"):
            use()
    assert not marker.exists()
    videos.trust("python:stranger:Colours")
    assert (videos.search("blue", plain=True)[0].video_id, marker.exists()) == ("blue", True)


def test_a_strangers_store_reads_no_weights_outside_itself(tmp_path):
    from reelseek.extract.encoders.spec import Spec

    (tmp_path / "store").mkdir()
    for name in ("mine.pt", "store/its.pt"):
        (tmp_path / name).touch()
    assert Spec.parse("clip@its.pt").located(tmp_path / "store").weights_file == str(tmp_path / "store/its.pt")
    with pytest.raises(ReelseekError, match=r"weights file .*mine\.pt, which you have not named"):
        Spec.parse("clip@../mine.pt").located(tmp_path / "store")
