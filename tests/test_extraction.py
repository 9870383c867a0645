import os
import shutil

import av
import numpy as np
import pytest
from PIL import Image
from toy import COLOURS, COLOURS_FEATURE, Colours, Motion, colour_video, flat

from reelseek import ReelseekError
from reelseek.extract import decode_pool
from reelseek.extract.on_demand import encode_pictures, entries_for
from reelseek.extract.planning import plan
from reelseek.extract.sources import survey


def colours_of(videos, video_id):
    return [list(COLOURS)[row] for row in videos.store.feature("colours").get(video_id).frames.argmax(1)]


def ids(videos, feature="colours"):
    return sorted(videos.store.feature(feature).ids())


def test_rows_times_and_pooling(filled):
    entry = filled.store.feature("colours").get("b.mp4")
    assert colours_of(filled, "b.mp4") == ["green", "green", "blue", "blue"]
    assert (entry.seconds.tolist(), entry.duration_seconds) == ([0, 1, 2, 3], 4)
    frames = entry.frames.astype(float)
    assert entry.pooled == pytest.approx((frames / np.linalg.norm(frames, axis=1, keepdims=True)).mean(0), abs=1e-3)


def test_a_second_run_does_only_new_and_changed_files(filled, folder):
    assert (filled.extract(folder).done, filled.extract(folder).skipped) == (0, 3)
    colour_video(folder / "a.mp4", "cyan")
    colour_video(folder / "d.MP4", "white")
    outcome = filled.extract(folder)
    assert (outcome.done, outcome.skipped, outcome.frames) == (2, 2, 4)
    assert colours_of(filled, "a.mp4") == ["cyan", "cyan"]
    assert filled.extract(folder / "trips").skipped == 1


def test_adding_a_feature_computes_only_that_feature(filled, folder):
    shards = filled.store.feature("colours").shards.names
    assert filled.extract(folder, features=["colours", Motion]).frames == 2 + 4 + 6
    assert filled.store.feature("colours").shards.names == shards
    assert filled.store.feature("Motion").get("a.mp4").frames[0] == pytest.approx(np.tile(COLOURS["red"], 4), abs=4)


def test_a_changed_file_leaves_no_stale_feature(filled, folder):
    filled.extract(folder, features=[Motion])
    colour_video(folder / "a.mp4", "cyan")
    os.utime(folder / "b.mp4")
    filled.extract(folder, features="colours")
    assert ids(filled, "Motion") == ["b.mp4", "trips/c.mp4"]


def test_sampling_is_part_of_the_identity(videos, folder):
    videos.extract(folder / "a.mp4", features=COLOURS_FEATURE, frames=3)
    assert videos.extract(folder).frames == 6
    with pytest.raises(ReelseekError, match="has sampling"):
        videos.extract(folder, fps=2)


def test_moved_and_renamed_videos_are_not_extracted_again(filled, folder):
    (folder / "a.mp4").rename(folder / "trips" / "renamed.mp4")
    elsewhere = folder.rename(folder.with_name("elsewhere"))
    outcome = filled.extract(elsewhere)
    assert (outcome.done, outcome.moved) == (0, 3)
    assert ids(filled) == ["b.mp4", "trips/c.mp4", "trips/renamed.mp4"]
    assert filled.search("red")[0].path == str(elsewhere / "trips" / "renamed.mp4")


def test_two_files_never_share_an_entry(filled, tmp_path):
    filled.extract(colour_video(tmp_path / "other" / "a.mp4", "white").parent)
    shutil.rmtree(tmp_path / "videos")  # As if its disk were unplugged.
    filled.extract(colour_video(tmp_path / "third" / "b.mp4", "cyan"))
    assert [colours_of(filled, name)[0] for name in ("a.mp4", "other/a.mp4", "b.mp4", "third/b.mp4")] == [
        "red",
        "white",
        "green",
        "cyan",
    ]


def test_runs_side_by_side_claim_different_ids(filled, tmp_path):
    folders = [colour_video(tmp_path / name / "x.mp4", "white").parent for name in ("one", "two")]
    planned = [next(plan(filled.store, survey([each]), ["colours"]).work).video.id for each in [*folders, folders[0]]]
    assert planned == ["x.mp4", "two/x.mp4", "x.mp4"]


def test_bad_files_fail_alone_and_are_not_retried(videos, folder):
    (folder / "empty.mp4").touch()
    (folder / "text.mkv").write_text("not a video")
    os.mkfifo(folder / "pipe.mp4")
    with av.open(str(folder / "sound.mp4"), "w") as container:
        stream = container.add_stream("aac", rate=8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        frame.sample_rate = 8000
        container.mux([*stream.encode(frame), *stream.encode()])
    whole = colour_video(folder / "cut.mp4", *COLOURS).read_bytes()
    (folder / "cut.mp4").write_bytes(whole[:-400])
    outcome = videos.extract(folder, features=COLOURS_FEATURE)
    assert (outcome.done, outcome.partial, outcome.failed) == (4, 1, 4)
    causes = {problem.video_id: problem.cause for problem in videos.info().problems}
    for name, cause in {
        "empty.mp4": "empty",
        "text.mkv": "not a video",
        "sound.mp4": "no video stream",
        "cut.mp4": "cut short",
        "pipe.mp4": "not a regular",
    }.items():
        assert cause in causes[name]
    (folder / "pipe.mp4").unlink()
    assert videos.extract(folder).skipped == 7
    assert videos.extract(folder, retry=True).failed == 3
    colour_video(folder / "empty.mp4", "cyan")
    assert videos.extract(folder).done == 1


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "cause"), [("os.abort()", "crashed"), ("time.sleep(99)", "hung")])
def test_a_file_that_breaks_the_decoder_costs_only_that_file(videos, folder, monkeypatch, fault, cause):
    faulty = (
        "import os, time; from reelseek.extract import decode_worker as w; real = w.decode\n"
        f"w.decode = lambda job, *rest: {fault} if job.path.endswith('a.mp4') else real(job, *rest); w.main()"
    )
    monkeypatch.setattr(decode_pool, "_WORKER_CODE", faulty)
    monkeypatch.setattr(decode_pool, "HANG_SECONDS", 4)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    outcome = videos.extract(folder, features=COLOURS_FEATURE)
    assert (outcome.done, [(p.video_id, cause in p.cause) for p in outcome.problems]) == (2, [("a.mp4", True)])


def test_frame_folders_and_names_that_are_not_utf8(videos, tmp_path):
    (frames := tmp_path / "in" / "frames").mkdir(parents=True)
    for number in range(4):
        Image.fromarray(flat("blue" if number < 2 else "red")).save(frames / f"{number}.jpg")
    colour_video(tmp_path / "x.mp4", "green").rename(tmp_path / "in" / os.fsdecode(b"caf\xe9.mp4"))
    assert videos.extract(tmp_path / "in", features=COLOURS_FEATURE, folder_fps=2).done == 2
    assert colours_of(videos, "frames") == ["blue", "red"]
    assert (videos.extract(tmp_path / "in").skipped, ids(videos)) == (2, ["caf\\xe9.mp4", "frames"])


def test_repeated_frames_are_encoded_once(videos, tmp_path, monkeypatch):
    encoded, encode = [], Colours.encode
    monkeypatch.setattr(Colours, "encode", lambda self, pixels: encoded.append(len(pixels)) or encode(self, pixels))
    videos.extract(colour_video(tmp_path / "slides.mp4", ("red", 10), ("blue", 10)), features=COLOURS_FEATURE)
    assert colours_of(videos, "slides.mp4") == ["red"] * 10 + ["blue"] * 10
    assert encoded == [1, 2]  # The first call measures the width.


def test_running_out_of_memory_shrinks_the_batch(videos, tmp_path, monkeypatch):
    import torch

    def encode(self, pixels, real=Colours.encode):
        if len(pixels) > 1:
            raise torch.OutOfMemoryError
        return real(self, pixels)

    monkeypatch.setattr(Colours, "encode", encode)
    videos.extract(colour_video(tmp_path / "a.mp4", *((colour, 1) for colour in COLOURS)), features=COLOURS_FEATURE)
    assert colours_of(videos, "a.mp4") == list(COLOURS)


def test_vectors_that_overflow_fail_the_video(videos, folder, monkeypatch):
    monkeypatch.setattr(Colours, "encode", lambda self, pixels: np.where(pixels[:, 0, 0] > 210, np.nan, 1.0)[:, :1])
    outcome = videos.extract([folder / "a.mp4", folder / "b.mp4"], features=COLOURS_FEATURE)
    assert [(p.video_id, "NaN" in p.cause) for p in outcome.problems] == [("a.mp4", True)]


def test_shards_of_a_job_array_cover_everything_once(videos, folder):
    assert sum(videos.extract(folder, features=COLOURS_FEATURE, shard=(part, 3)).done for part in range(3)) == 3
    assert ids(videos) == ["a.mp4", "b.mp4", "trips/c.mp4"]


def test_extraction_takes_up_and_pins_an_imported_feature(videos, folder, put):
    put(COLOURS_FEATURE, {"a": np.ones((2, len(COLOURS)))})
    videos.extract(folder, fps=2)
    assert (ids(videos), colours_of(videos, "a")) == (["a", "b.mp4", "trips/c.mp4"], ["red"] * 4)
    with pytest.raises(ReelseekError, match="has sampling"):
        videos.extract(folder, fps=1)


def test_pictures_and_files_outside_the_store_are_encoded_like_those_in_it(filled, folder, tmp_path):
    feature, before = filled.store.feature("colours"), set(filled.path.rglob("*"))
    stored, photo = feature.get("b.mp4"), tmp_path / "photo.png"
    Image.fromarray(flat("green")).save(photo)
    copy = shutil.copyfile(folder / "b.mp4", tmp_path / "copy.mp4")
    video, still = entries_for(filled.store, feature, [copy, photo], filled.hardware)
    assert np.array_equal(video.frames, stored.frames)
    vectors = encode_pictures(filled.store, feature, [flat("green"), Image.open(photo)], filled.hardware)
    assert np.vstack([vectors, still.frames]) == pytest.approx(np.tile(stored.frames[0], (3, 1)), abs=0.02)
    with pytest.raises(ReelseekError, match="A picture is uint8"):
        encode_pictures(filled.store, feature, [np.ones((4, 4, 3))], filled.hardware)
    assert set(filled.path.rglob("*")) == before
