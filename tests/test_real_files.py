"""Files as cameras, broadcasts and editors really write them."""

import os
from datetime import UTC, datetime
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from test_decoding import first_picture, shown, tagged
from toy import COLOURS, COLOURS_FEATURE, colour_video, flat, number_of, numbered, write

from reelseek import ReelseekError
from reelseek.extract import decode_pool, decode_worker
from reelseek.extract.media.containers import is_video_file
from reelseek.extract.media.preview import thumbnail
from reelseek.extract.media.reading import Request, cameras_of, open_source, read_cameras
from reelseek.extract.media.recorded import recorded_at
from reelseek.extract.sampling import Framing, Sampling


def mux(path, *tracks, sound_seconds=(), fps=5, codec="libx264", options=None, metadata=None):
    """A video stream for each list of frames, and a silent sound stream for each ``(start, end)``."""
    with av.open(str(path), "w", options=options) as container:
        container.metadata.update(metadata or {})
        pictures = [container.add_stream(codec, rate=fps) for _ in tracks]
        for stream, frames in zip(pictures, tracks, strict=True):
            stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        sounds = [container.add_stream("mp2" if codec == "mpeg2video" else "aac", 32000) for _ in sound_seconds]
        packets = []
        for stream, frames in zip(pictures, tracks, strict=True):
            for number, pixels in enumerate(frames):
                frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
                frame.pts, frame.time_base = number, Fraction(1, fps)
                packets += stream.encode(frame)
            packets += stream.encode()
        for stream, (start, end) in zip(sounds, sound_seconds, strict=True):
            silence = av.AudioFrame.from_ndarray(np.zeros((2, 32000 * (end - start)), np.float32), "fltp", "stereo")
            silence.sample_rate, silence.pts, silence.time_base = 32000, 32000 * start, Fraction(1, 32000)
            packets += [*stream.encode(silence), *stream.encode()]
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def without_first_packets(source, target, count):
    with av.open(str(source)) as whole, av.open(str(target), "w") as cut:
        stream = cut.add_stream_from_template(whole.streams.video[0])
        for packet in [packet for packet in whole.demux(video=0) if packet.size][count:]:
            packet.stream = stream
            cut.mux(packet)
    return target


def colours_of(entry):
    return [list(COLOURS)[row] for row in entry.frames.argmax(1)]


@pytest.mark.parametrize("name", ["list.m3u8", "list.ffconcat", "notes.txt", "art.nfo", "holiday.mp4", "upload"])
@pytest.mark.parametrize(
    "text",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nprivate.ts\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile private.ts\n",
        "Some words, which FFmpeg would draw as on a terminal.\n" * 200,
    ],
)
def test_playlists_and_text_are_not_videos(tmp_path, name, text):
    assert is_video_file(write(tmp_path / "private.ts", numbered(20)))
    (tmp_path / name).write_text(text)
    assert not is_video_file(tmp_path / name)
    for read in (open_source, lambda path: thumbnail(path, 0, 48, 25)):
        with pytest.raises(ReelseekError, match="not a video"):
            read(tmp_path / name)


def test_only_videos_may_be_streamed(tmp_path):
    Image.fromarray(flat("red")).save(tmp_path / "picture.mp4", "png")
    os.mkfifo(tmp_path / "pipe.mp4")
    mux(tmp_path / "sound.mp4", sound_seconds=[(0, 1)])
    assert not any(is_video_file(tmp_path / name) for name in ("picture.mp4", "pipe.mp4", "sound.mp4", "gone.mp4", ""))


@pytest.mark.parametrize("name", ["tv.ts", "dvd.vob"])
def test_a_stream_that_begins_midway_spoils_nothing(tmp_path, name):
    noise = np.random.default_rng(0).integers(0, 25, (250, 48, 64, 3), np.uint8)
    path = mux(tmp_path / name, list(numbered(250) + noise), sound_seconds=[(0, 10)], fps=25, codec="mpeg2video")
    late = mux(tmp_path / f"late-{name}", numbered(25), sound_seconds=[(0, 1)] * 3, fps=25, codec="mpeg2video")
    # Enough padding that opening the file sees only the first part.
    padding = (b"\x47\x1f\xff\x10" + bytes(184)) * 30_000 if name == "tv.ts" else b""
    path.write_bytes(path.read_bytes() + padding + late.read_bytes() + path.read_bytes() * 3)
    source = open_source(path)
    assert (round(source.timeline.duration_seconds), source.damage) == (41, "")
    assert [number for _, number in shown(path, exact=True)][:4] == [0, 25, 50, 75]


def test_pictures_that_move_to_another_stream_are_followed(tmp_path):
    parts = [
        mux(tmp_path / f"{pid}.ts", numbered(200), fps=10, options={"mpegts_start_pid": str(pid)}).read_bytes()
        for pid in (256, 512)
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    assert len(open_source(tmp_path / "joined.ts").timeline.seconds) == 400


def test_stamps_that_start_late_are_no_length(tmp_path):
    days = 3 * 24 * 3600 * 10
    path = write(tmp_path / "late.mkv", numbered(20), stamps=range(days, days + 20))
    assert shown(path, exact=True) == [(0, 0), (1, 10)]


def test_frames_before_the_first_key_frame_are_kept_if_they_decode(tmp_path):
    whole = write(tmp_path / "whole.mkv", numbered(32), 4, "msmpeg4", g="16")
    with av.open(str(whole)) as source, av.open(str(tmp_path / "unmarked.mkv"), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for position, packet in enumerate(packet for packet in source.demux(video=0) if packet.size):
            packet.stream, packet.is_keyframe = stream, position == 16
            target.mux(packet)
    assert open_source(tmp_path / "unmarked.mkv").timeline.keyframes.tolist() == [16]
    assert shown(tmp_path / "unmarked.mkv", fps=4, exact=True) == [(row / 4, row) for row in range(32)]


def test_frames_that_lean_on_what_was_cut_away_are_not_shown(tmp_path):
    settings = "log-level=none:bframes=3:b-adapt=0:keyint=16:min-keyint=16:scenecut=0:repeat-headers=1:open-gop=1"
    whole = write(tmp_path / "whole.mkv", numbered(32), 4, "libx265", **{"x265-params": settings})
    path = without_first_packets(whole, tmp_path / "cut.mkv", 13)
    assert shown(path, fps=4, exact=True) == [(row / 4, 16 + row) for row in range(16)]


def test_tags_need_not_be_utf8(tmp_path):
    path = mux(tmp_path / "a.mkv", numbered(5), metadata={"title": "cafe!"})
    path.write_bytes(path.read_bytes().replace(b"cafe!", "café!".encode("latin-1")))
    assert shown(path) == [(0, 0)]


def test_a_recording_that_starts_between_key_frames_is_timed_from_what_shows(tmp_path):
    whole = write(tmp_path / "whole.ts", numbered(60), g="20", sc_threshold="0", bf="0")
    path = without_first_packets(whole, tmp_path / "cut.ts", 5)
    assert shown(path, exact=True) == [(0, 20), (1, 30), (2, 40), (3, 50)]
    assert number_of(thumbnail(path, 1, 48, 25)) == 30


@pytest.mark.parametrize("name", ["talk.mp4", "talk.mkv", "talk.ts"])
def test_the_last_picture_is_held_until_the_sound_ends(tmp_path, name):
    path = mux(tmp_path / name, numbered(10), sound_seconds=[(0, 6)])
    assert shown(path, exact=True)[:6] == [(0, 0), (1, 5), (1.8, 9), (3, 9), (4, 9), (5, 9)]
    assert open_source(path).timeline.duration_seconds == pytest.approx(6, abs=0.5)
    assert open_source(mux(tmp_path / name, numbered(10), sound_seconds=[(0, 2)])).timeline.duration_seconds == 2


@pytest.mark.parametrize("name", ["film.mkv", "film.mp4"])
def test_an_unmarked_cover_is_not_the_video(tmp_path, name):
    path = mux(tmp_path / name, [flat("red", (256, 256))], numbered(10))
    assert len(cameras_of(open_source(path))) == 1
    assert shown(path, exact=True) == [(0, 0), (1, 5)]
    assert number_of(thumbnail(path, 1, 48, 25)) == 5


def test_every_camera_is_stored_searched_and_shown(videos, tmp_path):
    front, rear = (
        [flat("red")] * 10 + [flat("yellow")] * 5,
        [flat("green", (32, 24))] * 5 + [flat("blue", (32, 24))] * 5,
    )
    path = mux(tmp_path / "dashcam.mp4", front, rear)
    videos.extract([path, colour_video(tmp_path / "other.mp4", "cyan")], features=COLOURS_FEATURE, exact=True)
    entry = videos.store.feature("colours").get("dashcam.mp4")
    assert (entry.seconds.tolist(), entry.duration_seconds) == ([0, 0, 1, 1, 2], pytest.approx(3))
    assert colours_of(entry) == ["red", "green", "red", "blue", "yellow"]
    assert videos.search("blue")[0].video_id == "dashcam.mp4"
    both = np.asarray(thumbnail(path, 2.5, 48, 25), int)
    assert np.abs(both[24, [32, 96]] - [COLOURS["yellow"], COLOURS["blue"]]).max() < 6


def test_a_resumed_run_counts_rows_across_cameras(tmp_path):
    cameras = cameras_of(open_source(mux(tmp_path / "a.mkv", numbered(15), numbered(30)[15:])))
    request = Request(Framing(48, 64, (48, 64)), Sampling(exact=True), first_row=4)
    assert [(at, number_of(pixels)) for _, at, pixels in read_cameras(cameras, {"": request})] == [(1, 20), (2, 25)]


@pytest.mark.parametrize(
    ("matrix", "codes"), [(8, (120, 200, 112)), (10, (142, 86, 53)), (12, (130, 91, 58)), (14, (130, 91, 58))]
)
def test_rare_colour_matrices(tmp_path, matrix, codes):
    """RGB (32, 192, 64) in YCgCo and BT.2020, and in BT.601 where the tag says nothing that can be used."""
    path = tagged(tmp_path / "a.mp4", codes[0], codes[1:], np.uint8, "yuv420p", color_range=2, colorspace=matrix)
    assert np.abs(first_picture(path)[9, 9] - (32, 192, 64)).max() <= 3


def test_ictcp_gives_the_colours_of_the_same_light_in_ycbcr(tmp_path):
    """50, 100 and 20 nits of BT.2020 red, green and blue, coded in each by BT.2100's formulas."""

    def pq(nits):
        power = (np.asarray(nits) / 10_000) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375

    def picture(matrix, bright, first, second):
        codes = round(64 + 876 * bright), (round(512 + 896 * first), round(512 + 896 * second))
        tags = {"color_trc": 16, "color_primaries": 9, "colorspace": matrix, "color_range": 1}
        return first_picture(tagged(tmp_path / "a.mp4", codes[0], codes[1], np.uint16, "yuv420p10le", **tags))[9, 9]

    light = np.array([50, 100, 20])
    red, _, blue = pq(light)
    luma = pq(light) @ [0.2627, 0.6780, 0.0593]
    long, medium, short = pq(np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) @ light / 4096)
    tritan, protan = (6610 * long - 13613 * medium + 7003 * short), (17933 * long - 17390 * medium - 543 * short)
    in_ycbcr = picture(9, luma, (blue - luma) / 1.8814, (red - luma) / 1.4746)
    assert np.abs(picture(14, (long + medium) / 2, tritan / 4096, protan / 4096) - in_ycbcr).max() <= 4


@pytest.mark.parametrize(("size", "codes"), [((1280, 720), (144, 88, 63)), ((720, 576), (127, 95, 67))])
def test_untagged_video_is_bt709_in_hd_and_bt601_below(tmp_path, size, codes):
    frame = av.VideoFrame(size[0], size[1], "yuv420p")
    for plane, code in zip(frame.planes, codes, strict=True):
        np.frombuffer(plane, np.uint8)[:] = code
    assert np.abs(first_picture(write(tmp_path / "a.mp4", [frame], qp="0"))[9, 9] - (32, 192, 64)).max() <= 3


@pytest.mark.parametrize(("ink", "ground"), [(0, 255), (255, 0)])
@pytest.mark.parametrize("name", ["logo.png", "logo.gif", "logo.mov", "logo.webm"])
def test_transparent_artwork_stands_out_from_its_background(tmp_path, name, ink, ground):
    pixels = np.full((48, 64, 4), ink, np.uint8)
    pixels[:, :32, 3], pixels[:, 32:, 3] = 255, 0
    if name in ("logo.png", "logo.gif"):
        Image.fromarray(pixels).save(tmp_path / name)
    else:
        codec, layout = ("qtrle", "argb") if name == "logo.mov" else ("libvpx-vp9", "yuva420p")
        write(tmp_path / name, [av.VideoFrame.from_ndarray(pixels, "rgba")], codec=codec, pix_fmt=layout)
    for picture in (first_picture(tmp_path / name), np.asarray(thumbnail(tmp_path / name, 0, 48, 25), int)):
        assert np.abs(picture[24, [8, 56], 0] - [ink, ground]).max() <= 4


@pytest.mark.parametrize("name", ["a.webp", "a.png", "a.avif"])
def test_animations_are_sampled_in_time(tmp_path, name):
    first, *rest = map(Image.fromarray, numbered(3))
    first.save(tmp_path / name, save_all=True, append_images=rest, duration=[1000, 2000, 1000])
    assert shown(tmp_path / name) == [(0, 0), (1, 1), (2, 1), (3, 2)]
    assert number_of(thumbnail(tmp_path / name, 3.5, 48, 25)) == 2


@pytest.mark.parametrize(("codec", "layout", "grey"), [("dpx", "rgb24", 128), ("exr", "gbrpf32le", 186)])
def test_frames_of_film(tmp_path, codec, layout, grey):
    for number in range(2):
        encoder = av.CodecContext.create(codec, "w")
        encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 64, 48, layout, Fraction(1, 25)
        [packet] = encoder.encode(av.VideoFrame.from_ndarray(flat(128), "rgb24").reformat(format=layout))
        (tmp_path / f"shot.{number:04d}.{codec}").write_bytes(bytes(packet))
    assert len(open_source(tmp_path).timeline.seconds) == 2
    assert first_picture(tmp_path).mean() == pytest.approx(grey, abs=2)


def test_when_a_video_was_recorded(tmp_path):
    def dated(name, **tags):
        options = None if name.endswith(".mkv") else {"movflags": "use_metadata_tags"}
        return recorded_at(mux(tmp_path / name, numbered(1), options=options, metadata=tags))

    exported = {"creation_time": "2024-02-02T08:09:57Z"}
    assert dated("a.mp4", **exported) == dated("a.mkv", **exported) == datetime(2024, 2, 2, 8, 9, 57, tzinfo=UTC)
    by_apple = dated("a.mov", **exported, **{"com.apple.quicktime.creationdate": "2019-02-12T15:27:12+0800"})
    assert by_apple.isoformat() == "2019-02-12T15:27:12+08:00"
    assert dated("unset.mkv", creation_time="1970-01-01T00:00:05Z") is dated("none.mp4") is None
    assert recorded_at(tmp_path / "gone.mp4") is None


@pytest.mark.parametrize("death", ["os.kill(os.getpid(), 9)", "os._exit(1)"], ids=["killed", "killed on Windows"])
def test_a_video_whose_decoder_was_killed_is_redone(videos, folder, monkeypatch, death):
    dies_midway = (
        "import os; from reelseek.extract import decode_worker as w; real = w.decode\n"
        "def decode(job, send, tick):\n"
        "    doomed = job.path.endswith('b.mp4')\n"
        f"    return real(job, lambda m: {death} if doomed and getattr(m, 'seconds', 0) == 2 else send(m), tick)\n"
        "w.decode = decode; w.main()"
    )
    with monkeypatch.context() as patch:
        patch.setattr(decode_pool, "_WORKER_CODE", dies_midway)
        [problem] = videos.extract(folder, features=COLOURS_FEATURE).problems
    assert (problem.video_id, "stopped from outside" in problem.cause) == ("b.mp4", True)
    outcome = videos.extract(folder)
    assert (outcome.done, outcome.skipped, outcome.problems) == (1, 2, [])
    assert colours_of(videos.store.feature("colours").get("b.mp4")) == ["green", "green", "blue", "blue"]


def test_a_decoder_that_cannot_start_stops_the_run(videos, folder, monkeypatch):
    monkeypatch.setattr(decode_pool, "_WORKER_CODE", "import no_such_module")
    with pytest.raises(ReelseekError, match="decoder does not start"):
        videos.extract(folder, features=COLOURS_FEATURE)


def test_only_the_disks_faults_are_tried_again(tmp_path, monkeypatch):
    def refuse(*_):
        raise av.error.PermissionError(1, "Operation not supported")

    monkeypatch.setattr(decode_worker, "decode", refuse)
    for path, passing in {write(tmp_path / "a.mp4", numbered(1)): False, tmp_path / "unplugged.mp4": True}.items():
        assert decode_worker._guarded(decode_worker.Job(str(path), {}), print, print).passing is passing
