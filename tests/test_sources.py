"""What a scan of a real library takes, and what it says that it passed over."""

import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import ExifTags, Image
from toy import flat, numbered, write

from reelseek import ReelseekError
from reelseek.api.demo import pan
from reelseek.extract.frame_folders import frame_files
from reelseek.extract.sources import find_videos, survey

SCENES = ("astronaut.png", "coffee.png", "chelsea.png", "rocket.jpg", "camera.png", "coins.png")


def names(*sources):
    return sorted(found.name for found in survey(sources))


def reasons(source):
    counts = Counter()
    for each in survey([source]).passed_over:
        counts[each.reason] += each.files
    return dict(counts)


def touch(root, *paths, content=b""):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content)


def save(folder, pattern, pictures, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for number, picture in enumerate(pictures, 1):
        Image.fromarray(picture).save(folder / (pattern % number), **options)


@pytest.fixture(scope="module")
def shot():
    """Twelve frames of one scene."""
    return list(pan("astronaut.png", 3, (64, 48), 12))[:12]


@pytest.fixture(scope="module")
def album():
    """Twelve pictures of one size, each unlike the one before."""
    return [next(pan(scene, 1, (64, 48))) for scene in SCENES] * 2


def test_junk_is_passed_over_and_link_loops_end(folder):
    touch(folder, ".hidden.mp4", ".trash/x.mp4", ".DS_Store", "notes.txt", "my clip.v1 é.MOV")
    (folder / "trips" / "loop").symlink_to(folder)
    (folder / "again.mp4").symlink_to(folder / "a.mp4")
    assert names(folder) == ["a.mp4", "b.mp4", "my clip.v1 é.MOV", "trips/c.mp4"]
    assert reasons(folder) == {"hidden": 2, "not a video": 1}


def test_bins_snapshots_and_proxies_are_passed_over_unless_named(tmp_path):
    kept = ["Cut.fcpbundle/Day/Original Media/a.mov", "M4ROOT/CLIP/C0001.MP4", "proxy/how-to.mp4", "trip/real.mp4"]
    bins = ["$Recycle.Bin/a.mp4", "@Recycle/a.mp4", "#snapshot/day/trip/real.mp4", "RECYCLER/S-1/Dc1.mp4"]
    copies = [
        "trip/@eaDir/real.mp4/low.mp4",
        "Cut.fcpbundle/Day/Transcoded Media/Proxy Media/a.mov",
        "trip/Proxies/real_Proxy.mov",
        "trip/Proxy/real.mov",
        "trip/real.LRV",
        "M4ROOT/SUB/C0001S03.MP4",
    ]
    touch(tmp_path, *kept, *bins, *copies, "film.mp4.crdownload")
    assert names(tmp_path) == kept
    expected = {"in a recycle bin or snapshot": 4, "proxy, preview or cache": 6, "unfinished download": 1}
    assert reasons(tmp_path) == expected
    assert names(tmp_path / "@Recycle", tmp_path / "trip" / "Proxy") == ["a.mp4", "real.mov"]


def test_videos_are_known_by_content_whatever_their_extension(tmp_path):
    formats = {"a.insv": "mp4", "b.360": "mov", "c.MP": "mp4", "d.cam": "h264", "e": "matroska", "f.rec": "mpegts"}
    for name, container in formats.items():
        write(tmp_path / name, numbered(20), format=container)
    write(tmp_path / "g.DAT", numbered(3), 25, "mpeg1video", format="mpeg")
    write(tmp_path / "h.wtv", numbered(3), 25, "mpeg2video", format="wtv")
    shutil.copy(tmp_path / "a.insv", tmp_path / "song.m4a")
    touch(tmp_path, "readings.dat", content=np.random.default_rng(0).bytes(4000))
    touch(tmp_path, "genome.seq", content=b"G" * 4000)
    assert names(tmp_path) == [*formats, "g.DAT", "h.wtv"]
    assert reasons(tmp_path) == {"not a video": 3}


def test_source_code_is_no_failed_video_but_a_damaged_recording_is(tmp_path):
    touch(tmp_path, "main.ts", "tool.mts", "go.mod", content=b"export const a = 1;\n")
    touch(tmp_path, "index.ts")
    touch(tmp_path, "damaged.ts", content=bytes(4000))
    write(tmp_path / "tv.ts", numbered(3))
    assert names(tmp_path) == ["damaged.ts", "tv.ts"]


@pytest.mark.parametrize("pattern", ["%d.jpg", "%06d_rgb.png", "take2_%03d_cam1.jpg", "img_%05d.tga"])
def test_frames_of_one_scene_are_a_video(tmp_path, shot, pattern):
    save(tmp_path / "a", pattern, shot)
    save(tmp_path / "a", "flow_x_%05d.jpg", shot + shot)
    Image.fromarray(shot[0]).save(tmp_path / "a" / "cover.jpg")
    assert names(tmp_path) == ["a"]
    assert [file.name for file in frame_files(tmp_path / "a")] == [pattern % number for number in range(1, 13)]


def test_pictures_are_a_video_only_if_named_as_one(tmp_path, shot, album):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "Canon"
    save(tmp_path / "wedding", "Wedding-%d.jpg", album)
    save(tmp_path / "burst", "%d.jpg", shot, exif=exif)
    save(tmp_path / "camera", "IMG_%04d.JPG", shot)
    save(tmp_path / "screens", "Screenshot_20261201-10%02d00.png", shot)
    save(tmp_path / "letters", "letter%d.png", shot, dpi=(300, 300))
    save(tmp_path / "book", "scan%04d.png", shot)
    save(tmp_path / "few", "few%d.jpg", shot[:4])
    save(tmp_path / "rawframes" / "cuts", "%d.jpg", album[:4])
    assert names(tmp_path) == ["rawframes/cuts"]
    assert reasons(tmp_path) == {"picture, not in a frame sequence": 6 * 12 + 4}
    assert names(tmp_path / "wedding", tmp_path / "camera") == ["camera", "wedding"]


def test_a_data_set_keeps_its_short_and_fast_cut_videos(tmp_path, shot, album):
    for number, pictures in enumerate([shot, shot, shot[:3], shot, album, shot]):
        save(tmp_path / f"v{number}", "%05d.jpg", pictures)
    assert len(names(tmp_path)) == 6


def test_animations_are_videos_and_stills_are_not(tmp_path):
    first, second = Image.fromarray(flat("red")), Image.fromarray(flat("blue"))
    for number, suffix in enumerate(("avif", "png", "webp")):
        first.save(tmp_path / f"{number}.{suffix}", save_all=True, append_images=[second], duration=500)
        first.save(tmp_path / f"{number + 3}.{suffix}")
    assert names(tmp_path) == ["0.avif", "1.png", "2.webp"]


def test_finding_nothing_says_what_was_there(tmp_path):
    touch(tmp_path, "notes.txt", "@Recycle/a.mp4", "@Recycle/b.mp4")
    with pytest.raises(ReelseekError, match=r"No videos in .*recycle bin or snapshot: 2; not a video: 1"):
        find_videos([tmp_path])


@pytest.mark.parametrize(
    "text",
    [
        "videos/a.mp4\n\nvideos/trips/c.mp4\n",
        'My list\r\nvideos\\a.mp4\r\n"videos/trips/c.mp4"',
        "n;Path\n1;videos/a.mp4\n2;videos/trips/c.mp4",
    ],
)
def test_lists_of_paths(folder, text):
    listing = folder.parent / "list.txt"
    listing.write_text(text)
    assert names(listing) == ["a.mp4", "trips/c.mp4"]
    listing.write_text("videos/a.mp4\nvideos/gone.mp4")
    with pytest.raises(ReelseekError, match=r"do not exist: videos/gone\.mp4"):
        find_videos([listing])
    assert [found.name for found in survey([listing], lenient=True)] == ["a.mp4"]


def test_a_listed_file_may_be_named_like_a_comment(folder):
    (folder / "a.mp4").rename(folder / "#1 hit.mp4")
    (folder / "list.txt").write_text("# favourites\n#1 hit.mp4\n# gone.mp4\nb.mp4\n")
    assert names(folder / "list.txt") == ["#1 hit.mp4", "b.mp4"]


@pytest.mark.parametrize(("on_disk", "listed"), [("caf\u00e9", "cafe\u0301"), ("cafe\u0301", "caf\u00e9")])
def test_a_list_may_spell_accents_otherwise_than_the_disk(folder, on_disk, listed):
    video = (folder / "a.mp4").rename(folder / f"{on_disk}.mp4")
    (folder / "list.txt").write_text(f"{listed}.mp4\n", encoding="utf-8")
    [found] = find_videos([folder / "list.txt"])
    assert video.samefile(found.path)
