"""Cuts, previews and timelines, checked against their sources."""

import io
from dataclasses import replace
from fractions import Fraction
from urllib.parse import unquote

import av
import numpy as np
import opentimelineio as otio
import pytest
from PIL import Image
from sounding import numbers_in, pictures_in, seconds_heard, sounding_video
from test_real_files import mux
from toy import COLOURS, COLOURS_FEATURE, flat, numbered, write

from reelseek import Collection, ReelseekError
from reelseek.extract.media.clips import preview_from, write_cut
from reelseek.extract.media.footage import Footage, header_of
from reelseek.extract.originals import measured
from reelseek.search.cuts import write_cuts
from reelseek.search.timelines import write_timeline

NTSC = Fraction(30000, 1001)
FORMATS = {
    "a.mp4": {},
    "open-gop.mp4": {"x264-params": "open-gop=1:bframes=3:b-adapt=0"},
    "ac3.mkv": {"sound": "ac3"},
    "xvid.avi": {"codec": "mpeg4", "sound": "mp3", "bf": "2"},
    "h264.avi": {"sound": "pcm_s16le"},
    "tv.ts": {"sound": "mp2"},
    "dvd.mpg": {"codec": "mpeg2video", "sound": "mp2", "bf": "2"},
    "a.webm": {"codec": "libvpx", "sound": "libopus"},
    "a.wmv": {"codec": "wmv2", "sound": "wmav2", "b": "200k"},
}


def footage(path):
    return measured(Footage(path))


def cut(path, start, end):
    write_cut(footage(path), start, end, path.with_name("cut.mp4"))
    return path.with_name("cut.mp4")


@pytest.mark.parametrize("name", FORMATS)
def test_a_cut_holds_exactly_its_frames_and_their_sound(tmp_path, name):
    source = sounding_video(tmp_path / name, 8, 25, **FORMATS[name])
    for first, last in ((0, 9), (47, 60), (190, 199)):
        assert numbers_in(cut(source, first / 25, (last + 1) / 25)) == list(range(first, last + 1))
    made = cut(source, 4.4, 6.4)
    assert seconds_heard(made, 0.05, 0.5, 0.7, 1.95) == [4, 4, 5, 6]
    with av.open(made) as container:
        assert [float(each.duration * each.time_base) for each in container.streams] == pytest.approx([2, 2], abs=0.03)


def test_ends_inside_frames_take_those_frames(tmp_path):
    source = sounding_video(tmp_path / "a.mkv", 4, NTSC)
    assert numbers_in(cut(source, 1.01, 3.02)) == list(range(30, 91))
    assert numbers_in(cut(source, round(32 / 29.97, 3), round(35 / 29.97, 3))) == [32, 33, 34]


def test_joined_recordings_are_cut_on_the_clock_of_their_hits(tmp_path):
    parts = [sounding_video(tmp_path / "part.ts", 4, frames=numbered(80)[at:][:40]).read_bytes() for at in (0, 40)]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    made = cut(tmp_path / "joined.ts", 3, 6)
    assert (numbers_in(made), seconds_heard(made, 0.5, 1.5, 2.5)) == (list(range(30, 60)), [3, 0, 1])


def test_uneven_frames_are_held_for_as_long_as_they_show(tmp_path):
    source = write(tmp_path / "a.mp4", numbered(8), stamps=[0, 1, 2, 3, 7, 8, 9, 10])
    assert numbers_in(cut(source, 0.2, 0.9)) == [2, 3, 3, 3, 3, 4, 5]


def test_a_cut_is_upright_with_square_pixels_and_true_colours(tmp_path):
    halves = [np.hstack([flat("red", (32, 48)), flat("green", (32, 48))])] * 5
    turned = write(tmp_path / "turned.mp4", halves, prepare=lambda stream: stream.set_display_rotation(-90))
    picture = pictures_in(cut(turned, 0, 0.3))[0].astype(int)
    assert picture.shape == (64, 48, 3)
    assert np.abs(picture[[8, 56], 24] - [COLOURS["red"], COLOURS["green"]]).max() < 6

    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    picture = pictures_in(cut(write(tmp_path / "wide.mp4", halves, prepare=widen), 0, 0.3))[0].astype(int)
    assert picture.shape == (48, 128, 3)
    assert np.abs(picture[24, [8, 120]] - [COLOURS["red"], COLOURS["green"]]).max() < 6


def test_folders_of_frames_and_several_cameras(tmp_path):
    (tmp_path / "frames").mkdir()
    for number, picture in enumerate(numbered(30)):
        Image.fromarray(picture).save(tmp_path / "frames" / f"{number}.png")
    assert numbers_in(cut(tmp_path / "frames", 0.4, 0.6)) == [10, 11, 12, 13, 14]
    both = mux(tmp_path / "dashcam.mp4", [flat("red")] * 10, [flat("blue", (32, 24))] * 5)
    picture = pictures_in(cut(both, 1.5, 2))[0].astype(int)
    assert np.abs(picture[24, [32, 96]] - [COLOURS["red"], COLOURS["blue"]]).max() < 8
    assert header_of(footage(both)).media_type is None


def test_sound_that_starts_late_stays_late(tmp_path):
    whole = sounding_video(tmp_path / "whole.mkv", 5, sound="pcm_s16le")
    with av.open(whole) as source, av.open(tmp_path / "late.mkv", "w") as late:
        streams = [late.add_stream_from_template(stream) for stream in source.streams]
        for packet in source.demux():
            if packet.size and (packet.stream.type == "video" or 2 <= packet.pts * packet.time_base < 3):
                packet.stream = streams[packet.stream.index]
                late.mux(packet)
    assert seconds_heard(cut(tmp_path / "late.mkv", 1, 4), 0.9, 1.1, 1.9, 2.1) == [None, 2, 2, None]


def test_a_preview_is_thirty_seconds_that_start_at_zero(tmp_path):
    source = sounding_video(tmp_path / "a.avi", 40, 5, "mpeg4", "ac3")
    made = b"".join(preview_from(footage(source), 4.4))
    assert numbers_in(io.BytesIO(made)) == list(range(22, 172))
    assert seconds_heard(io.BytesIO(made), 0.5, 0.7, 29.9) == [4, 5, 34]
    assert [stream.start_time for stream in av.open(io.BytesIO(made)).streams] == [0, 0]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """A collection, and hits in it: at 25 fps with a camera's timecode, at 29.97, at 10 without sound, and at 25."""
    root = tmp_path_factory.mktemp("library")
    sounding_video(root / "in" / "camera.mov", 8, 25, metadata={"timecode": "01:00:00:00"})
    sounding_video(root / "in" / "my clip é#1.mp4", 4, NTSC)
    write(root / "in" / "slow.mp4", numbered(50))
    videos = Collection(root / "store", device="cpu")
    videos.extract(root / "in", features=COLOURS_FEATURE)
    hit = videos.search("white")[0]
    spans = [("camera.mov", 2, 4), ("my clip é#1.mp4", 1.001, 3.003), ("slow.mp4", 0.4, 4.8), ("camera.mov", 2, 4)]
    return videos, [replace(hit, video_id=name, start_seconds=start, end_seconds=end) for name, start, end in spans]


def test_hits_are_cut_with_padding_and_never_overwritten(library, tmp_path):
    videos, hits = library
    paths = write_cuts(videos.store, hits[:3], tmp_path / "out", pad=1)
    names = ["01_camera_0m01s-0m05s.mp4", "02_my_clip_é_1_0m00s-0m04s.mp4", "03_slow_0m00s-0m05s.mp4"]
    assert [path.name for path in paths] == names
    assert (numbers_in(paths[0]), numbers_in(paths[2])) == (list(range(25, 125)), list(range(50)))
    paths[0].unlink()
    paths[2].write_text("mine")
    with pytest.raises(ReelseekError, match="already exists"):
        write_cuts(videos.store, hits[:3], tmp_path / "out", pad=1)
    assert (paths[0].exists(), paths[2].read_text()) == (False, "mine")


@pytest.mark.parametrize(
    ("kind", "rates"), [("otio", [25, NTSC, 10, 25]), ("xml", [25, NTSC, 25, 25]), ("edl", [25, 25, 25, 25])]
)
def test_a_timeline_reads_back_with_its_source_times(library, tmp_path, kind, rates):
    videos, hits = library
    path = write_timeline(videos.store, hits, tmp_path / f"hits.{kind.upper()}")
    timeline = otio.adapters.read_from_file(str(path), **({"rate": 25} if kind == "edl" else {}))
    clips = list(timeline.video_tracks()[0].find_clips())
    assert [clip.source_range.start_time.rate for clip in clips] == pytest.approx(list(map(float, rates)))
    for clip, hit, timecode in zip(clips, hits, (3600, 0, 0, 3600), strict=True):
        times = clip.source_range.start_time.to_seconds(), clip.source_range.end_time_exclusive().to_seconds()
        slack = 0.04 if kind != "otio" and "clip" in hit.video_id else 1e-6
        assert times == pytest.approx((timecode + hit.start_seconds, timecode + hit.end_seconds), abs=slack)
        assert unquote(clip.media_reference.target_url) == f"file://{videos.path.parent / 'in' / hit.video_id}"
    assert timeline.duration().to_seconds() == pytest.approx(10.4, abs=0.05)
    if kind != "edl":
        assert [clip.name for clip in timeline.audio_tracks()[0].find_clips()] == [hits[n].video_id for n in (0, 1, 3)]
    with pytest.raises(ReelseekError, match="already exists"):
        write_timeline(videos.store, hits, path)


def test_what_cannot_be_written_says_why(library, tmp_path):
    videos, hits = library
    (tmp_path / "file").touch()
    for words, write_it in {
        "ends in .otio": lambda: write_timeline(videos.store, hits, tmp_path / "a.aaf"),
        "at most 999": lambda: write_timeline(videos.store, hits * 250, tmp_path / "a.edl"),
        "--pad": lambda: write_cuts(videos.store, hits, tmp_path, pad=-1),
        "is a file": lambda: write_cuts(videos.store, hits, tmp_path / "file"),
        "nothing to write": lambda: write_cuts(videos.store, [], tmp_path),
        "not str": lambda: write_cuts(videos.store, ["a.mp4"], tmp_path),
        "no span": lambda: write_cuts(videos.store, [replace(hits[0], start_seconds=9, end_seconds=10)], tmp_path),
    }.items():
        with pytest.raises(ReelseekError, match=words):
            write_it()
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_hit_without_its_file_is_left_out_aloud(filled, folder, tmp_path, caplog):
    hits = filled.search("red", k=3)
    (folder / "a.mp4").unlink()
    assert [path.name[:2] for path in write_cuts(filled.store, hits, tmp_path / "out")] == ["02", "03"]
    assert f"Hit 1 is left out. Cannot open '{folder / 'a.mp4'}'" in caplog.text
