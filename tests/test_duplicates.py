import itertools
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from toy import COLOURS_FEATURE, colour_video, write

from reelseek import Collection, Framing, ReelseekError
from reelseek.search.pixels import Finding, compare
from reelseek.search.small_frames import Stretch

FPS = 8
FEATURE = "tones=python:test_duplicates:Tones"


class Tones:
    """Like a real encoder, it sees one camera's recordings as nearly the same, and an alteration as a small shift."""

    framing = Framing(24, 24, resize=(24, 24))

    def encode(self, pixels):
        edges = np.linspace(0, 255, 16)
        counts = np.exp(-(((pixels.reshape(len(pixels), -1, 3, 1) - edges) / 20) ** 2)).mean(1)
        return np.sqrt(counts.reshape(len(pixels), -1)) + 0.1


def blobs(seed, size):
    return np.asarray(Image.fromarray(np.random.default_rng(seed).integers(0, 255, (5, 7, 3), np.uint8)).resize(size))


def recording(seed, seconds=12):
    """One fixed view, in which a box wanders and changes its colour."""
    random, frames = np.random.default_rng(seed), []
    times, knots = np.arange(seconds * FPS) / FPS, np.arange(seconds + 1)
    course = [np.interp(times, knots, random.uniform(0, most, len(knots))).astype(int) for most in (48, 96, 255, 255)]
    for top, left, red, green in zip(*course, strict=True):
        frames.append(blobs(0, (128, 72)).copy())
        frames[-1][top : top + 24, left : left + 32] = red, green, 255 - red
    return np.array(frames)


def idle(seed, seconds=12):
    """The same view with nothing in it but the sensor's noise, a light that comes on, and a clock that ticks."""
    noise = np.random.default_rng(seed).normal(0, 2, (seconds * FPS, 72, 128, 3))
    frames = blobs(0, (128, 72)) * np.linspace(0.7, 1, len(noise))[:, None, None, None] + noise
    frames[:, 4:8, 4:10] = (np.arange(len(frames)) // FPS % 2 * 255)[:, None, None, None]
    return frames.clip(0, 255).astype(np.uint8)


def with_logo(frames):
    frames = frames.copy()
    frames[:, 58:68, 92:124] = 220, 20, 20
    return frames


def save(folder, videos):
    for name, frames in videos.items():
        write(folder / f"{name}.mp4", list(np.ascontiguousarray(frames)), FPS, preset="ultrafast")
    return folder


def pairs(found):
    return {(pair.first.removesuffix(".mp4"), pair.second.removesuffix(".mp4")): pair.overlap for pair in found}


@pytest.fixture(scope="module")
def camera(tmp_path_factory):
    """Recordings of one view. Those in ``copies`` are made from the others."""
    folder, days = tmp_path_factory.mktemp("camera"), [recording(seed) for seed in range(7)]
    long = recording(9, 40)
    copies = {
        "0-bars": np.pad(days[0], ((0, 0), (12, 12), (0, 0), (0, 0))),
        "1-logo": with_logo(days[1]),
        "2-turn": np.rot90(days[2], axes=(1, 2)),
        "3-mirror": days[3][:, :, ::-1],
        "4-half": days[4][:, ::2, ::2],
        "5-spliced": np.concatenate([days[5][: 6 * FPS], recording(8, 6)]),
        "long-excerpt": long[171:219],
    }
    originals = {f"day{number}": frames for number, frames in enumerate(days)}
    save(folder / "in", {**originals, "long": long, "idle1": idle(1), "idle2": idle(2)})
    save(folder / "in" / "copies", copies)
    videos = Collection(folder / "store", device="cpu")
    videos.extract(folder / "in", features=FEATURE)
    return videos


def test_altered_copies_are_listed_and_other_recordings_of_the_view_are_not(camera, caplog):
    kinds = enumerate(["bars", "logo", "turn", "mirror", "half"])
    expected = {(f"copies/{n}-{kind}", f"day{n}"): 1 for n, kind in kinds} | {("copies/long-excerpt", "long"): 1}
    assert pairs(camera.duplicates()) == expected
    assert "nothing happens in them to prove a copy: idle1.mp4 and idle2.mp4" in caplog.text


def test_a_lower_overlap_lists_a_shared_half_and_filters_narrow_both_sides(camera):
    assert pairs(camera.duplicates(overlap=0.4, glob="[5d]*")) == {("copies/5-spliced", "day5"): 0.5}
    assert camera.duplicates(folder="copies") == []
    with pytest.raises(ReelseekError, match="above 0 and at most 1"):
        camera.duplicates(overlap=80)


def test_duplicates_does_not_import_torch(camera):
    pair = ["day3.mp4", "copies/3-mirror.mp4"]
    script = (
        f"import sys, reelseek; found = reelseek.Collection({str(camera.path)!r}).duplicates(videos={pair})\n"
        "print(len(found), 'torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "1 False\n"


def test_an_excerpt_is_placed_in_its_source(camera, tmp_path):
    save(tmp_path, {"cut": recording(9, 40)[43:80]})
    [hit] = camera.search_like(tmp_path / "cut.mp4", k=1)
    assert hit.video_id == "long.mp4"
    assert (hit.start_seconds, hit.end_seconds) == pytest.approx((43 / FPS, 80 / FPS), abs=0.15)


def test_a_stored_moment_is_placed_in_a_copy(camera):
    hit = camera.search_like("long", at="0:23-0:27")[0]
    assert hit.video_id == "copies/long-excerpt.mp4"
    assert (hit.start_seconds, hit.end_seconds) == pytest.approx((23 - 171 / FPS, 27 - 171 / FPS), abs=0.15)


def test_blank_frames_make_no_duplicates_and_an_identical_still_does(videos, tmp_path):
    dark = ("black", 25)
    for name, steps in {
        "a": [dark, "red"],
        "b": [dark, "green"],
        "c": [dark],
        "d": [dark],
        "e": ["blue", "yellow"],
        "f": [dark, "blue", "yellow"],
    }.items():
        colour_video(tmp_path / "in" / f"{name}.mp4", *steps)
    shutil.copy(colour_video(tmp_path / "in" / "g.mp4", "cyan"), tmp_path / "in" / "h.mp4")
    videos.extract(tmp_path / "in", features=COLOURS_FEATURE)
    assert pairs(videos.duplicates()) == {("e", "f"): 1, ("g", "h"): 1}
    (tmp_path / "in").rename(tmp_path / "unplugged")
    assert pairs(videos.duplicates()).keys() == {("e", "f"), ("c", "d"), ("g", "h")}


@pytest.mark.parametrize("exact_up_to", [1 << 30, 0])
def test_imported_vectors_are_judged_by_how_they_change(videos, put, monkeypatch, exact_up_to):
    monkeypatch.setattr("reelseek.index.building.FLAT_UP_TO_VALUES", exact_up_to)
    random = np.random.default_rng(0)
    arrays = {f"other{n}": random.normal(size=(4, 64)) for n in range(200)}
    arrays |= {f"copy{n}": arrays["other0"] + random.normal(0, 0.05, (4, 64)) for n in range(12)}
    room = random.normal(size=64)
    arrays |= {f"lecture{n}": room + random.normal(0, 0.1, (900, 64)) for n in range(3)}
    put("f", arrays | {"part": arrays["lecture1"][611:623] + random.normal(0, 0.02, (12, 64))})
    group = itertools.combinations(sorted(["other0", *(f"copy{n}" for n in range(12))]), 2)
    assert pairs(videos.duplicates()).keys() == {*group, ("lecture1", "part")}
    hit = videos.search_like("part")[0]
    assert (hit.video_id, hit.start_seconds, hit.end_seconds) == ("lecture1", 611, 623)


def test_videos_of_one_vector_are_duplicates_if_it_is_the_same(videos, put):
    first, second = np.random.default_rng(0).normal(size=(2, 64))
    put("f", {"a": first, "b": first + 0.01 * second, "c": first + 0.4 * second})
    assert pairs(videos.duplicates()) == {("a", "b"): 1}


def test_a_shared_opening_does_not_make_imported_slides_duplicates(videos, put):
    opening, slides = np.split(np.random.default_rng(0).normal(size=(7, 64)), [5])
    put("f", {f"talk{n}": np.vstack([opening, np.tile(slide, (20, 1))]) for n, slide in enumerate(slides)})
    assert videos.duplicates() == []
    assert pairs(videos.duplicates(overlap=0.2)) == {("talk0", "talk1"): 0.2}


def test_a_swing_of_colour_that_both_share_does_not_hide_what_differs():
    swing = np.linspace(0, 0.6, 3 * FPS)[:, None, None, None]

    def stretch(seed):
        frames = blobs(0, (64, 64)) * (1 - swing) + blobs(1, (64, 64)) * swing
        frames[:, 20:38, 20:38] = np.random.default_rng(seed).integers(0, 255, (len(frames), 1, 1, 3))
        return Stretch(frames.astype(np.uint8), 1.0, 0.0)

    assert [compare(stretch(1), stretch(seed)).finding for seed in (1, 2)] == [Finding.SAME, Finding.DIFFERENT]
