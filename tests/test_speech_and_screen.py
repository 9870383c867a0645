"""Speech and screen text. The voice is Piper's, and the slides are drawn."""

import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from toy import colour_video, write

from reelseek import ReelseekError
from reelseek.extract.encoders import onnx_runtime  # noqa: F401 - before Piper imports it with reporting on
from reelseek.extract.encoders.hub import hub_file
from reelseek.extract.media.reading import open_source
from reelseek.extract.media.sound import SAMPLES_A_SECOND, Sound, in_blocks
from reelseek.extract.words import text_extractor, voice
from reelseek.extract.words.jobs import ScreenJob
from reelseek.extract.words.screen_changes import changes_in
from reelseek.extract.words.screen_reader import Reading, ScreenTranscript

TINY = "speech=whisper:tiny"


def with_sound(path, pieces, seconds, rate=22_050):
    """A grey video whose sound is ``{start: samples}``, with nothing recorded in between."""
    path.parent.mkdir(exist_ok=True)
    with av.open(str(path), "w") as container:
        pictures, sound = container.add_stream("mjpeg", 1), container.add_stream("pcm_s16le", rate, layout="mono")
        pictures.codec_context.width, pictures.codec_context.height, pictures.codec_context.pix_fmt = 16, 16, "yuvj420p"
        for second in range(seconds):
            frame = av.VideoFrame.from_ndarray(np.full((16, 16, 3), 128, np.uint8))
            frame.pts = second
            container.mux(pictures.encode(frame))
        for start, samples in pieces.items():
            frame = av.AudioFrame.from_ndarray((samples * 32767).astype(np.int16)[None], "s16", "mono")
            frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), round(start * rate)
            container.mux(sound.encode(frame))
    return path


def chords(seconds, rate=22_050):
    times = np.arange(seconds * rate) / rate
    pitch = 220 * 2 ** (np.array([0, 4, 7, 5])[(2 * times).astype(int) % 4] / 12)
    return sum(np.sin(2 * np.pi * pitch * partial * times) for partial in (1, 1.5, 2)) * np.exp(-6 * (times % 0.5)) / 4


def spoken(text):
    piper = pytest.importorskip("piper")
    files = (
        hub_file("rhasspy/piper-voices", f"en/en_US/john/medium/en_US-john-medium.onnx{end}") for end in ("", ".json")
    )
    steady = piper.SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return np.concatenate([part.audio_float_array for part in piper.PiperVoice.load(*files).synthesize(text, steady)])


def test_sound_keeps_its_time_across_a_gap(tmp_path):
    sound = Sound(with_sound(tmp_path / "a.mkv", {1: chords(2), 10: chords(1)}, 12))
    blocks = [(start, len(samples) / SAMPLES_A_SECOND) for start, samples in in_blocks(sound.pieces(), 60)]
    assert np.allclose(blocks, [(1, 2), (10, 1)], atol=0.01)


def test_windows_hold_all_speech_once_however_blocks_cut_it(monkeypatch):
    def loud(samples):
        return np.flatnonzero(np.diff(np.r_[False, samples > 0, False])).reshape(-1, 2).tolist()

    monkeypatch.setattr(voice, "_voiced", loud)
    seconds = np.arange(100 * SAMPLES_A_SECOND) / SAMPLES_A_SECOND
    samples = np.where(seconds % 11 > 4, seconds, 0)
    blocks = [(start, samples[start * SAMPLES_A_SECOND :][: 20 * SAMPLES_A_SECOND]) for start in range(0, 100, 20)]
    windows = list(voice.speech_windows(blocks))
    assert [len(window.starts_seconds) for window in windows] == [4, 4, 1]
    assert np.array_equal(np.concatenate([window.samples for window in windows]), samples[samples > 0])
    assert windows[1].in_video(8, 9) == (60, 61)


@pytest.mark.weights
def test_speech_is_timed_and_nothing_is_heard_in_silence_music_or_subtitled_videos(videos, tmp_path):
    said = spoken("The quick brown fox jumps over the lazy dog.")
    noise = np.random.default_rng(0).normal(0, 0.02, 5 * 22_050)
    with_sound(tmp_path / "in/talk.mkv", {0: np.r_[chords(6), np.zeros(34 * 22_050), said]}, 45)
    with_sound(tmp_path / "in/quiet.mkv", {0: np.r_[np.zeros(5 * 22_050), noise, chords(10)]}, 20)
    with_sound(tmp_path / "in/subtitled.mkv", {0: said}, 4)
    (tmp_path / "in/subtitled.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nwritten\n")
    colour_video(tmp_path / "in/mute.mp4", "red")
    outcome = videos.extract(tmp_path / "in", features=TINY)
    assert (outcome.done, outcome.problems, outcome.words) == (4, [], {"speech": 1, "subtitles": 1})
    cues = list(videos.store.feature("speech").get("talk.mkv").text)
    assert "jumps over the lazy dog" in " ".join(cue.text for cue in cues).lower()
    assert {cue.track for cue in cues} == {"en"}
    assert 39.5 < cues[0].start_seconds < 40.5
    assert cues[-1].start_seconds == pytest.approx(39.4 + len(said) / 22_050, abs=0.6)

    assert videos.extract().skipped == 4
    (tmp_path / "in/subtitled.srt").unlink()
    assert videos.extract().words == {"speech": 1}
    with pytest.raises(ReelseekError, match="has encoder whisper:openai/whisper-tiny, not whisper:openai/whisper-base"):
        videos.extract(features="speech=whisper:base")


def slide(*lines, camera=None):
    image = Image.new("RGB", (640, 360), "white")
    for number, line in enumerate(lines):
        ImageDraw.Draw(image).text((30, 30 + 90 * number), line, "black", ImageFont.load_default(28))
    pixels = np.array(image)
    if camera is not None:
        pixels[280:, 540:] = np.random.default_rng(camera).integers(0, 255, (40, 50, 1)).repeat(2, 0).repeat(2, 1)
    return pixels


@pytest.fixture
def lecture(tmp_path):
    """A title, then a line below it from second 4, then another slide from second 8. A corner never holds still."""
    shown = [["Graph algorithms"], ["Graph algorithms", "Shortest paths first"], ["Union find"]]
    frames = [slide(*shown[number // 8], camera=number) for number in range(24)]
    return write(tmp_path / "lecture.mp4", frames, 2, preset="ultrafast")


def test_only_the_writing_that_changed_is_read(lecture):
    changes = list(changes_in(open_source(lecture)))
    assert [change.seconds for change in changes] == [0, 4, 8]
    assert 90 < changes[1].top < 125 < 150 < changes[1].bottom < 180


def test_a_brief_caption_over_moving_footage_is_read(tmp_path):
    scenery = Image.fromarray(np.random.default_rng(0).integers(60, 160, (18, 60, 3), np.uint8)).resize((1200, 360))
    frames = [scenery.crop((20 * number, 0, 20 * number + 640, 360)) for number in range(14)]
    for frame in frames[8:10]:
        ImageDraw.Draw(frame).text((200, 300), "Ann Lee, harbour master", "white", ImageFont.load_default(18))
    video = write(tmp_path / "news.mp4", list(map(np.array, frames)), 2, preset="ultrafast")
    bands = [change for change in changes_in(open_source(video)) if change.pixels.max() > 200]
    assert [(band.seconds, band.top < 310 < band.bottom) for band in bands] == [(4, True)]


def test_lines_on_screen_are_timed(videos, lecture):
    pytest.importorskip("rapidocr")
    videos.extract(lecture, features="screen-text")
    cues = [cue[:3] for cue in videos.store.feature("screen-text").get("lecture.mp4").text]
    assert cues == [(0, 8, "Graph algorithms"), (4, 8, "Shortest paths first"), (8, 12, "Union find")]


def test_without_the_extra_the_error_says_how_to_install_it(videos, lecture, monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    with pytest.raises(ReelseekError, match=r"pip install 'reelseek\[screen-text\]'"):
        videos.extract(lecture, features="screen-text")
    assert videos.info().features == []


def test_an_interrupted_video_goes_on_from_what_was_saved(videos, lecture, monkeypatch):
    class Reader:
        weights, lanes, job, transcript = "", 1, ScreenJob, ScreenTranscript

        def read(self, change):
            asked.append(change.seconds)
            if asked == [0, 4, 8]:
                raise KeyboardInterrupt
            lines = [("title", 45)] if change.seconds < 8 and change.top < 45 else []
            return Reading(change.seconds, change.top, change.bottom, [*lines, (f"at {change.seconds:.0f}", 135)])

    asked = []
    monkeypatch.setattr(text_extractor, "load_reader", lambda spec, hardware: Reader())
    with pytest.raises(KeyboardInterrupt):
        videos.extract(lecture, features="screen-text")
    videos.extract()
    assert asked == [0, 4, 8, 4, 8]
    cues = [cue[:3] for cue in videos.store.feature("screen-text").get("lecture.mp4").text]
    assert [cue for cue in cues if cue[2] in ("title", "at 8")] == [(0, 8, "title"), (8, 12, "at 8")]
    assert not list(videos.path.rglob("unfinished/*"))


@pytest.mark.slow
def test_subtitles_are_read_on_ray(videos, folder, cli):
    pytest.importorskip("ray")
    (folder / "b.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nwritten\n")
    [outcome] = cli("extract", folder, "--features", "subtitles", "--ray", "local", "--json").rows
    assert (outcome["done"], outcome["words"]) == (3, {"subtitles": 1})
