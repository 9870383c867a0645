"""Subtitles and other timed text: reading, keeping, importing and exporting."""

import shutil

import av
import numpy as np
import pytest
from toy import COLOURS_FEATURE, colour_video

from reelseek import ReelseekError
from reelseek.extract.media.subtitles import read_subtitle_file
from reelseek.extract.words.subtitle_files import subtitles_among
from reelseek.store.exchange.subtitles import as_subtitles
from reelseek.store.timed_text import Cue, TimedText

SRT = "1\n00:00:00,500 --> 00:00:01,500\n<i>Tom & Jerry</i>\nat the café\n\n2\n00:00:02,000 --> 00:00:03,250\n1984\n"
CUES = [(0.5, 1.5, "Tom & Jerry at the café"), (2.0, 3.25, "1984")]
VTT = """WEBVTT - a title
Kind: captions

STYLE
::cue { color: red }

NOTE not a subtitle

first
00:00.500 --> 00:01.500 align:start position:0%
<v Ann><i>Tom &amp; Jerry</i>
at<00:00:01.000><c> the café</c>

NOTE nor is this

00:00:02.000 --> 00:00:03.250
1984
"""
ASS = r"""[Script Info]
ScriptType: v4.00+

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 0,0:00:02.00,0:00:03.25,Default,,0,0,0,,1984
Comment: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,not a subtitle
Dialogue: 0,0:00:00.50,0:00:01.50,Default,Ann,0,0,0,,{\i1}Tom & Jerry{\i0}\Nat the\hcafé
Dialogue: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,{\p1}m 0 0 l 100 0 100 100{\p0}
"""


def srt(text, start=0, end=1):
    return as_subtitles(TimedText.of([Cue(start, end, text)]), "srt")


def cues(videos, video_id, feature="subtitles"):
    return [tuple(cue) for cue in videos.store.feature(feature).get(video_id).text]


def read(path):
    return [cue[:3] for cue in TimedText.of(read_subtitle_file(path, ""))]


@pytest.mark.parametrize("text", [SRT, VTT, ASS, SRT.replace(",", "."), SRT.replace("é", "é\0"), f"\n\n{SRT}\n\n\n"])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_every_format_gives_the_same_cues_whatever_the_file_is_called(tmp_path, text, encoding, newline):
    (tmp_path / "a.srt").write_text(text, encoding, newline=newline)
    assert read(tmp_path / "a.srt") == CUES


def test_rolling_captions_give_each_line_once_but_a_repeated_remark_stays(tmp_path):
    shown = [(0, 2, "one"), (2, 2.01, "one"), (2.01, 4, "one\ntwo"), (4, 4.01, "two"), (4.01, 6, "No."), (6, 8, "No.")]
    blocks = (f"00:00:{start:06.3f} --> 00:00:{end:06.3f}\n{text}" for start, end, text in shown)
    (tmp_path / "a.vtt").write_text("\n\n".join(["WEBVTT", *blocks]))
    assert read(tmp_path / "a.vtt") == [(0, 2, "one"), (2.01, 4, "two"), (4.01, 6, "No."), (6, 8, "No.")]


@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_text_that_looks_like_markup_survives_an_export(tmp_path, format):
    texts = ["a < b && c > d", "<script>x</script>", "00:00:01,000 --> 00:00:02,000", "日本語", "C:\\temp"]
    written = [(3600.0 * number, 3600.0 * number + 1.5, text) for number, text in enumerate(texts)]
    (tmp_path / "a").write_text(as_subtitles(TimedText.of(map(Cue._make, [(*each, "") for each in written])), format))
    assert read(tmp_path / "a") == written


def test_spoken_words_are_exported_as_subtitles():
    said = zip([0, 0.3, 0.6, 0.9, 5, 5.3], ["Hello", "there.", "So", "then", "你", "好"], strict=True)
    text = as_subtitles(TimedText.of(Cue(start, start + 0.3, word) for start, word in said), "vtt")
    assert text.split("\n\n")[1:] == [
        "00:00:00.000 --> 00:00:00.600\nHello there.",
        "00:00:00.600 --> 00:00:01.200\nSo then",
        "00:00:05.000 --> 00:00:05.600\n你好\n",
    ]


def test_subtitle_files_are_paired_by_name(tmp_path):
    names = ["Talk.SRT", "talk.pt-BR.forced.vtt", "talk_en.srt", "talk.mp4.ass", "talk.1.srt", "talk.2.srt", "t.srt"]
    for name in names:
        (tmp_path / name).touch()
    paired = subtitles_among(["talk.mp4", "talk.1.mp4"], [str(tmp_path / name) for name in names])
    assert {video: sorted(file.track for file in files) for video, files in paired.items()} == {
        "talk.mp4": ["", "", "en", "pt-BR.forced"],
        "talk.1.mp4": [""],
    }


def test_videos_without_subtitles_get_no_text_feature(filled):
    assert [feature.name for feature in filled.info().features] == ["colours"]


@pytest.mark.parametrize(
    "reading",
    [
        '<font size="28">FrameCnt: {0}, DiffTime: 20ms\n[iso: 100] [latitude: 48.1{0}] [longitude: 11.5]</font>',
        "F/2.8, SS 120, ISO 100, EV 0, GPS (11.5, 48.1{0}, 12), H 3{0}.0m",
        "2024-07-31 18:00:0{0}",
    ],
)
def test_a_cameras_telemetry_is_not_taken_for_words(filled, folder, reading):
    def as_srt(lines):
        return "".join(f"{n + 1}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n{line}\n\n" for n, line in enumerate(lines))

    (folder / "a.SRT").write_text(as_srt([reading.format(second) for second in range(2)]))
    (folder / "b.srt").write_text(as_srt(["The numbers are 4, 8, 15, 16 and 23.", "Then 42."]))
    assert filled.extract().words == {"subtitles": 1}
    assert (len(cues(filled, "a.mp4")), len(cues(filled, "b.mp4"))) == (0, 2)


@pytest.mark.slow
def test_subtitles_follow_their_files(filled, folder):
    (folder / "b.en.srt").write_text(SRT)
    (folder / "stray.srt").write_text(SRT)
    outcome = filled.extract()
    assert (outcome.done, outcome.skipped, outcome.frames, outcome.words) == (1, 2, 0, {"subtitles": 1})
    assert outcome.passed_over == {"not a video": 1}
    assert cues(filled, "b.mp4") == [(*cue, "en") for cue in CUES]
    assert filled.extract().done == 0

    (folder / "b.en.srt").write_text(srt("edited"))
    (folder / "b.de.vtt").write_text(srt("bearbeitet"))
    assert filled.extract(folder / "b.mp4").done == 1
    assert cues(filled, "b.mp4") == [(0, 1, "bearbeitet", "de"), (0, 1, "edited", "en")]

    for name in ("b.mp4", "b.en.srt"):
        (folder / name).rename(folder / "trips" / name)
    filled.extract()
    filled.compact()
    assert filled.store.feature("subtitles").ids() == ["trips/b.mp4"]
    assert cues(filled, "trips/b.mp4") == [(0, 1, "edited", "en")]

    filled.remove("trips/b.mp4")
    filled.extract()
    assert len(filled.store.feature("subtitles")) == 0


def test_unreadable_subtitles_cost_neither_the_video_nor_earlier_words(videos, folder):
    (folder / "a.srt").write_text(srt("good"))
    (folder / "b.srt").write_text(SRT, "cp1252")
    outcome = videos.extract(folder, features=COLOURS_FEATURE)
    assert (outcome.done, outcome.partial, outcome.failed) == (3, 1, 0)
    assert outcome.problems[0].cause == "'b.srt', line 4: not UTF-8 text. Save the file as UTF-8"
    (folder / "a.srt").write_text("<html>Not found</html>")
    assert "holds no subtitles" in videos.extract().problems[0].cause
    assert cues(videos, "a.mp4") == [(0, 1, "good", "")]
    assert videos.extract().skipped == 3


def with_text_track(source, subtitles, target, offset_seconds):
    with av.open(source) as video, av.open(subtitles) as text, av.open(target, "w") as output:
        streams = [output.add_stream_from_template(each.streams[0]) for each in (video, text)]
        streams[1].metadata["language"] = "ger"
        for container, stream in zip((video, text), streams, strict=True):
            for packet in (packet for packet in container.demux() if packet.size):
                shift = round(offset_seconds / packet.time_base)
                packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                output.mux(packet)


def test_a_text_track_is_read_on_the_clock_of_the_pictures_even_after_a_kill(videos, tmp_path):
    (tmp_path / "s.srt").write_text(SRT)
    with_text_track(colour_video(tmp_path / "v.mp4", "red", "blue"), tmp_path / "s.srt", tmp_path / "film.mkv", 7)
    videos.extract(tmp_path / "film.mkv", features=COLOURS_FEATURE)
    assert cues(videos, "film.mkv") == [(*cue, "ger") for cue in CUES]
    shutil.rmtree(videos.store.feature_folder("subtitles"))  # As if killed once the vectors were committed.
    assert videos.extract().words == {"subtitles": 1}


def test_a_damaged_text_shard_is_found_and_redone(filled, folder):
    (folder / "a.srt").write_text(srt("unmistakable"))
    filled.extract()
    [shard] = filled.store.feature_folder("subtitles").glob("*.h5")
    shard.write_bytes(shard.read_bytes().replace(b"unmistakable", b"unmistakeble"))
    assert len(filled.check().damaged) == 1
    filled.extract()
    assert cues(filled, "a.mp4") == [(0, 1, "unmistakable", "")]


def test_export_and_import_round_trip(filled, folder, tmp_path):
    (folder / "a.srt").write_text(SRT)
    (folder / "trips/c.de.srt").write_text(srt("Hallo"))
    filled.extract()
    filled.export(tmp_path / "out", format="vtt")
    assert sorted(str(file.relative_to(tmp_path)) for file in tmp_path.rglob("*.vtt")) == [
        "out/a.vtt",
        "out/trips/c.de.vtt",
    ]
    filled.export(tmp_path / "all.parquet", feature="subtitles")
    for feature, source in {"files": "out", "table": "all.parquet"}.items():
        assert filled.import_text(tmp_path / source, feature=feature).videos == 2
        assert all(cues(filled, video, feature) == cues(filled, video) for video in ("a.mp4", "trips/c.mp4"))
    with pytest.raises(ReelseekError, match="Name one with --video"):
        filled.export(tmp_path / "one.srt", feature="subtitles")
    assert filled.export(tmp_path / "vectors.npz").feature == "colours"


def test_imported_words_are_kept_and_never_mix_with_vectors(filled, folder, tmp_path, cli, put):
    (tmp_path / "t.csv").write_text("Transcript\n\nVideo;Start;End;Text\nb;0:01;2,5;hello there\n")
    assert cli("import", "t.csv", "--feature", "subtitles").stdout == "Imported the words of 1 video.\n"
    (folder / "b.mp4").rename(folder / "moved.mp4")
    filled.extract()
    cli("export", "b.srt", "--video", "moved")
    assert (tmp_path / "b.srt").read_text() == "1\n00:00:01,000 --> 00:00:02,500\nhello there\n"
    (tmp_path / "other.srt").write_text(SRT)
    with pytest.raises(ReelseekError, match=r"already has other words for moved\.mp4"):
        filled.import_text(tmp_path / "other.srt", feature="subtitles", video="moved")
    with pytest.raises(ReelseekError, match="holds vectors, not timed text"):
        filled.import_text(tmp_path / "other.srt", feature="colours")
    with pytest.raises(ReelseekError, match="holds timed text, not vectors"):
        put("subtitles", {"a": np.ones(4)})
    assert put("speech", {"a": np.ones(4)}).videos == 1
