"""Videos whose words are known, made from public recordings, slides and transcripts. Needs the ffmpeg program."""

import importlib
import shutil
import wave
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from reelseek.benchmarks.processes import scratch_folder
from reelseek.benchmarks.sets.ffmpeg import ffmpeg
from reelseek.core.arrays import Array
from reelseek.core.files import read_json, write_json
from reelseek.extract.encoders.hub import hub_file
from reelseek.extract.media.containers import open_container
from reelseek.extract.media.sound import first_picture_seconds
from reelseek.extract.media.subtitles import read_subtitle_file

_TEST_SCENES = (3, 5, 8)
_SLIDE_TALKS = {"CHI-004BD": "val", "CHI-003EC": "test", "CHI-27F3D": "test"}
_VOICED_TALK, _VOICED_VIDEOS, _VOICED_VAL_VIDEOS = "NIH-F1A31", 20, 4
_OTHER_TALKS = ("NIH-EC45B", "NIH-FC81B")
_VOICE = "en/en_US/john/medium/en_US-john-medium.onnx"
_RATE = 22_050

Word = tuple[str, float]
"""With the second at which it is said, or first shown."""


@dataclass(frozen=True)
class Known:
    """A video's true words. A phrase lies within one of the ``runs``: a recording, or a line of a slide."""

    video: str
    material: str
    split: str
    runs: list[list[Word]]

    @property
    def text(self) -> str:
        return " ".join(word for run in self.runs for word, _ in run)


def read_known(material: Path) -> list[Known]:
    return [Known(**each) for each in read_json(material / "known.json")]


def _spread(text: str, start: float, end: float) -> list[Word]:
    """Only sentences and subtitles are timed, so a word's time is estimated from its place in the text."""
    words = text.split()
    places = np.cumsum([0, *(len(word) + 1 for word in words)])
    return list(zip(words, (start + (end - start) * places[:-1] / max(places[-1], 1)).round(2).tolist(), strict=True))


def _screencast(source: Path, out: Path) -> Iterator[Known]:
    [subtitles] = source.glob("*.srt")
    said = [word for cue in read_subtitle_file(subtitles, "") for word in _spread(cue.text, *cue[:2])]
    for number, clocks in enumerate(np.load(source / "transnetv2/scenes_timestamp.npy").tolist(), 1):
        scene = source / f"transnetv2/segments/{number}/segment_{number}.mp4"
        if scene.is_file():
            start, end = (float(np.dot(list(map(float, clock.split(":"))), [3600, 60, 1])) for clock in clocks)
            with open_container(scene) as container:
                origin = start + first_picture_seconds(container)
            words = [(word, max(seconds - origin, 0)) for word, seconds in said if start <= seconds < end]
            name = shutil.copyfile(scene, out / f"screencast-{number}.mp4").name
            yield Known(name, "screencast", "test" if number in _TEST_SCENES else "val", [words])


def _voice_over(sentences: list[tuple[str, Array]], footage: Path, target: Path) -> list[Word]:
    words, samples = list[Word](), np.empty(0, np.int16)
    for text, sound in sentences:
        words += _spread(text, len(samples) / _RATE, (len(samples) + len(sound)) / _RATE)
        samples = np.concatenate([samples, sound, np.zeros(_RATE // 2, np.int16)])
    with scratch_folder() as scratch:
        samples.tofile(scratch / "sound")
        sound_input = "-f", "s16le", "-ar", _RATE, "-i", scratch / "sound"
        ffmpeg("-stream_loop", -1, "-i", footage, *sound_input, "-t", len(samples) / _RATE, "-c:v", "copy", target)
    return words


def _read_speech(source: Path, footage: Path, out: Path) -> Known:
    sentences = []
    for name, _, text in (line.split("|") for line in (source / "metadata.csv").read_text().splitlines()):
        with wave.open(str(source / f"wavs/{name}.wav")) as file:
            sentences.append((text, np.frombuffer(file.readframes(file.getnframes()), np.int16)))
    return Known("read.mp4", "read speech", "test", [_voice_over(sentences, footage, out / "read.mp4")])


def _transcript(talk: Path) -> list[str]:
    return [part["final_written"] for part in read_json(talk / "speech/final+timestamps.json")]


def _voiced(talk: Path, footage: list[Path], out: Path) -> Iterator[Known]:
    importlib.import_module("reelseek.extract.encoders.onnx_runtime")  # Before Piper does, with reporting on.
    piper = importlib.import_module("piper")
    voice = piper.PiperVoice.load(*(hub_file("rhasspy/piper-voices", _VOICE + suffix) for suffix in ("", ".json")))
    texts = [text for text in _transcript(talk) if not any(map(str.isdigit, text)) and 12 < len(text.split()) < 36]
    for number, video in enumerate(footage[:_VOICED_VIDEOS]):
        chosen = texts[number :: len(texts) // 3 + 1]
        sounds = [np.concatenate([part.audio_int16_array for part in voice.synthesize(text)]) for text in chosen]
        words = _voice_over(list(zip(chosen, sounds, strict=True)), video, out / f"voiced-{number}.mp4")
        yield Known(f"voiced-{number}.mp4", "text to speech", "val" if number < _VOICED_VAL_VIDEOS else "test", [words])


def _slide_lecture(talk: Path, split: str, footage: Path, out: Path) -> Known:
    """Each slide shows for as long as it did in the talk. Moving footage beside it stands for the speaker's camera."""
    slides, runs, listed, shown = read_json(talk / "ocr/seg_speech_ocr.json"), list[list[Word]](), list[str](), 0.0
    for slide in slides:
        runs += [[(word, shown) for word in line.split()] for line in slide["ocr_text"].splitlines()]
        listed += [f"file '{talk.resolve()}/ocr/seg_imgs/{slide['name']}'", f"duration {slide['end'] - slide['start']}"]
        shown += slide["end"] - slide["start"]
    layout = "[0]scale=1280:720,pad=1440:720,format=yuv420p,fps=5[a];[1]fps=5,scale=160:120[b];[a][b]overlay=1280:0"
    with scratch_folder() as scratch:
        (scratch / "slides").write_text("\n".join([*listed, listed[-2]]))
        inputs = "-f", "concat", "-safe", 0, "-i", scratch / "slides", "-stream_loop", -1, "-i", footage
        ffmpeg(
            *inputs, "-filter_complex", layout, "-t", shown, "-preset", "superfast", "-g", 50, out / f"{talk.name}.mp4"
        )
    return Known(f"{talk.name}.mp4", "slides", split, runs)


def words_material(screencast: Path, ljspeech: Path, m3av: Path, footage: Path, out: Path) -> list[dict[str, Any]]:
    """Make OUT/videos and list their true words. FOOTAGE is a folder of silent videos. Needs piper-tts."""
    videos, silent = out / "videos", sorted(footage.glob("*.mp4"))[::5]
    videos.mkdir(parents=True)
    known = [
        *_screencast(screencast, videos),
        _read_speech(ljspeech, silent[-1], videos),
        *_voiced(m3av / _VOICED_TALK, silent, videos),
        *(_slide_lecture(m3av / name, split, silent[-2], videos) for name, split in _SLIDE_TALKS.items()),
    ]
    write_json(out / "known.json", list(map(asdict, known)))
    write_json(out / "other_talks.json", [text for name in _OTHER_TALKS for text in _transcript(m3av / name)])
    return [{"video": each.video, "split": each.split, "words": len(each.text.split())} for each in known]


COMMANDS = (words_material,)
