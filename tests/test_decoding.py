import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from toy import flat, number_of, numbered, write

from reelseek import Framing, ReelseekError
from reelseek.extract.media import containers, video_file
from reelseek.extract.media.picture import fit
from reelseek.extract.media.preview import thumbnail
from reelseek.extract.media.reading import Request, open_source, read_rows
from reelseek.extract.sampling import Sampling, Timeline, choose

WHOLE = Framing(48, 64, (48, 64))
CLIP = Framing(48, 64, (48, 64), clip_frames=4, clip_seconds=1.0)
QUIET = {"x265-params": "log-level=none:keyint=24:open-gop=1"}


def sampled(path, framing=WHOLE, **sampling):
    rows = read_rows(open_source(path, Sampling(**sampling).folder_fps), {"": Request(framing, Sampling(**sampling))})
    return [(round(seconds, 2), pixels) for _, seconds, pixels in rows]


def shown(path, **sampling):
    return [(seconds, number_of(pixels)) for seconds, pixels in sampled(path, **sampling)]


def first_picture(path):
    _, picture = next(open_source(path).pictures(np.array([0])))
    return np.asarray(picture.image(picture.size)).astype(int)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("closed.mp4", {"g": "24", "bf": "3"}),
        ("open.mp4", {"x264-params": "keyint=24:open-gop=1:bframes=3:b-adapt=0:scenecut=0"}),
        ("refresh.mp4", {"x264-params": "keyint=24:intra-refresh=1"}),
        ("no-count.mkv", {"g": "24"}),
        ("stream.ts", {"g": "24"}),
        ("b-frames.avi", {"g": "24", "bf": "3"}),
        ("hevc.MOV", {"codec": "libx265", **QUIET}),
        ("old.avi", {"codec": "mpeg4", "g": "24"}),
        ("disc.mpg", {"codec": "mpeg2video", "g": "12", "bf": "2"}),
        ("web.webm", {"codec": "libvpx-vp9", "g": "24"}),
        ("raw.h264", {"g": "24"}),
    ],
)
def test_chosen_frames_are_the_right_ones(tmp_path, name, options):
    source = open_source(write(tmp_path / name, numbered(250), 25, **options))
    assert source.timeline.seconds == pytest.approx(np.arange(250) / 25, abs=2e-3)
    for wanted in ([0], [249], [3, 22, 23, 24, 47, 200, 215], range(1, 250, 7)):
        pictures = source.pictures(np.array(wanted))
        assert [(n, number_of(picture.image(picture.size))) for n, picture in pictures] == [(n, n) for n in wanted]
    assert not source.damage


def test_key_frames_are_preferred_keep_their_true_times_and_decode_alone(tmp_path, monkeypatch):
    path = write(tmp_path / "a.mp4", numbered(50), g="12", keyint_min="12", sc_threshold="0")
    assert shown(path, exact=True) == [(0, 0), (1, 10), (2, 20), (3, 30), (4, 40)]
    assert shown(path, frames=2, exact=True) == [(1.2, 12), (3.7, 37)]
    fed, label = [], video_file.VideoFile._labelled
    monkeypatch.setattr(
        video_file.VideoFile, "_labelled", lambda self, packet, at: fed.append(at) or label(self, packet, at)
    )
    assert shown(path, frames=2) == [(1.2, 12), (3.6, 36)]
    assert fed == [12, 36]
    assert shown(path) == [(0, 0), (1.2, 12), (2.4, 24), (3, 30), (3.6, 36)]


@pytest.mark.parametrize(("frames", "expected"), [(2, [0, 1]), (40, [5, 15, 25, 35]), (240, range(20, 240, 40))])
def test_sparse_sampling_takes_a_few_frames_of_any_clip(tmp_path, frames, expected):
    rows = shown(write(tmp_path / "a.mp4", numbered(frames)), fps=0.25, least_frames=4, exact=True)
    assert rows == [(number / 10, number) for number in expected]


def test_a_sampling_of_the_first_format_keeps_its_identity():
    assert Sampling().as_stored() == {"fps": 1.0, "frames": None, "exact": False, "folder_fps": 25.0}
    sparse = Sampling(fps=0.25, least_frames=4)
    assert Sampling(**sparse.as_stored()) == sparse


def test_a_held_frame_counts_for_as_long_as_it_shows(tmp_path):
    path = write(tmp_path / "vfr.mp4", numbered(14), stamps=[0, 1, 2, *range(30, 41)], bf="0")
    assert shown(path, exact=True) == [(0, 0), (1, 2), (2, 2), (3, 3), (4, 13)]
    first, *rest = map(Image.fromarray, numbered(3))
    first.save(tmp_path / "uneven.gif", save_all=True, append_images=rest, duration=[100, 2800, 200])
    assert shown(tmp_path / "uneven.gif") == [(0, 0), (1, 1), (2, 1), (2.9, 2)]


def test_frames_cut_by_an_edit_list_are_not_shown(tmp_path):
    path = write(tmp_path / "cut.mp4", numbered(30), stamps=range(-5, 25), bf="0")
    assert len(open_source(path).timeline.seconds) == 25
    assert shown(path, exact=True) == [(0, 5), (1, 15), (2, 25)]


def test_joined_streams_are_read_through_a_change_of_size(tmp_path):
    halves = [
        write(tmp_path / f"{n}.ts", frames).read_bytes()
        for n, frames in enumerate([numbered(20), numbered(40, (128, 96))[20:]])
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(halves))
    assert shown(tmp_path / "joined.ts", exact=True) == [(0, 0), (1, 10), (2, 20), (3, 30)]


@pytest.mark.parametrize("degrees", [90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_phone_footage_is_turned_upright(tmp_path, degrees, mirrored):
    picture = flat("black")
    picture[:16, :16] = 255
    path = write(
        tmp_path / "a.mp4", [picture], prepare=lambda stream: stream.set_display_rotation(degrees, hflip=mirrored)
    )
    expected = np.rot90(picture, degrees // 90)
    assert np.abs(first_picture(path) - (expected[:, ::-1] if mirrored else expected)).mean() < 3


def test_wide_pixels_are_stretched(tmp_path):
    path = write(
        tmp_path / "a.mp4", numbered(2), prepare=lambda stream: setattr(stream.codec_context, "sample_aspect_ratio", 2)
    )
    assert first_picture(path).shape == (48, 128, 3)


def tagged(path, luma, chroma, dtype, pix_fmt, **tags):
    frame = av.VideoFrame(64, 48, pix_fmt)
    for plane, value in zip(frame.planes, (luma, *chroma), strict=True):
        np.frombuffer(plane, dtype)[:] = value

    def prepare(stream):
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
            setattr(frame, name, value)

    return write(path, [frame], pix_fmt=pix_fmt, prepare=prepare, qp="0")


def test_full_range_bt709_colours(tmp_path):
    path = tagged(tmp_path / "a.mp4", 149, (82, 54), np.uint8, "yuv420p", colorspace=1, color_range=2)
    assert np.abs(first_picture(path)[9, 9] - (32, 192, 64)).max() <= 3


@pytest.mark.parametrize(("curve", "grey", "white"), [(18, 0.38, 0.75), (16, 0.38, 0.58)])
def test_hdr_is_tone_mapped(tmp_path, curve, grey, white):
    """BT.2408's signal levels for a grey card and for paper white, in HLG and PQ."""

    def level(signal):
        tags = {"color_trc": curve, "color_primaries": 9, "colorspace": 9, "color_range": 1}
        return first_picture(
            tagged(tmp_path / "a.mp4", round(64 + 876 * signal), (512, 512), np.uint16, "yuv420p10le", **tags)
        ).mean()

    assert 100 < level(grey) < 120
    assert 225 < level(white) < 245


def test_a_cut_file_gives_its_readable_part(tmp_path):
    noise = np.random.default_rng(0).integers(0, 25, (60, 48, 64, 3), np.uint8)
    for name in ("a.mp4", "a.mkv"):
        path = write(tmp_path / name, list(numbered(60) + noise), g="5", bf="0")
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
        assert "cut short" in open_source(path).damage
        assert shown(path, exact=True)[:3] == [(0, 0), (1, 10), (2, 20)]


def test_limits_are_refused(tmp_path, monkeypatch):
    path = write(tmp_path / "a.mkv", numbered(2), 1, stamps=[0, 3600 * (containers.MAX_HOURS + 2)], bf="0")
    with pytest.raises(ReelseekError, match="hours long, over the limit"):
        open_source(path)
    monkeypatch.setattr(containers, "MAX_PIXELS", 1000)
    with pytest.raises(ReelseekError, match="64x48 is over the limit"):
        open_source(path)


def test_clips_even_from_one_frame(tmp_path):
    [(_, clip)] = sampled(write(tmp_path / "one.mp4", numbered(8)[7:]), CLIP)
    assert [number_of(picture) for picture in clip] == [7] * 4
    clips = sampled(write(tmp_path / "a.mp4", numbered(16), 8), CLIP)
    assert [(at, [number_of(p) for p in clip]) for at, clip in clips] == [(0.5, [1, 3, 5, 7]), (1.5, [9, 11, 13, 15])]


def test_frame_folders_go_in_numeric_order(tmp_path):
    for number, picture in enumerate(numbered(12)):
        Image.fromarray(picture).save(tmp_path / f"{number + 1}.PNG")
    assert shown(tmp_path, folder_fps=5) == [(0, 0), (1, 5), (2, 10)]


@pytest.mark.parametrize("name", ["a.mp4", "a.ts", "a.mkv"])
def test_thumbnails_show_the_moment(tmp_path, name):
    path = write(tmp_path / name, numbered(200), g="30")
    assert [number_of(thumbnail(path, at, 48, 25)) for at in (0, 4.55, 17.2, 20)] == [0, 45, 172, 199]


def test_early_scaling_changes_little(tmp_path):
    from reelseek.api.demo import pan

    _, picture = next(
        open_source(write(tmp_path / "a.mp4", list(pan("astronaut.png", 0.1, (1920, 1080))))).pictures(np.array([0]))
    )
    early, late = (fit(picture, Framing(224, 224), scale_early=early).astype(int) for early in (True, False))
    assert 0 < np.abs(early - late).mean() < 2


@given(st.lists(st.floats(0.01, 3), min_size=1, max_size=80), st.floats(0.2, 8), st.booleans(), st.integers(1, 9))
def test_sampling_is_even_in_time(lengths, fps, exact, key_every):
    ends = np.cumsum(lengths)
    timeline = Timeline(ends - lengths, ends[-1], np.arange(0, len(lengths), key_every))
    frames, seconds = choose(timeline, Sampling(fps=fps, exact=exact), WHOLE)
    assert abs(len(seconds) - ends[-1] * fps) <= 1
    assert (np.abs(seconds - np.arange(len(seconds)) / fps) <= 0.5 / fps + 2e-3).all()
    assert (timeline.showing_at(seconds) == frames[:, 0]).all()
    assert (np.diff(frames[:, 0]) >= 0).all()
    assert (np.diff(seconds) >= 0).all()


def test_a_tiled_heic_is_read_whole(tmp_path):
    import pillow_heif

    pixels = np.hstack([flat(colour, (128, 128)) for colour in ("red", "blue")])
    pillow_heif.from_pillow(Image.fromarray(pixels)).save(tmp_path / "a.HEIC", tile_size=64)
    [(_, picture)] = open_source(tmp_path / "a.HEIC").pictures(np.array([0]))
    assert np.abs(np.asarray(picture.image(picture.size), int) - pixels).mean() < 4
