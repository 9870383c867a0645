"""Reading speech and screen text beside plain baselines, and word search and memory at scale."""

import random
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from reelseek import Collection
from reelseek.benchmarks.processes import reelseek, scratch_folder, seconds_of
from reelseek.benchmarks.sets.ffmpeg import ffmpeg
from reelseek.benchmarks.words.material import read_known
from reelseek.core.files import read_json
from reelseek.core.hardware import Hardware
from reelseek.core.words import joined
from reelseek.evaluate.datasets import load_dataset
from reelseek.extract.encoders.hub import hub_file
from reelseek.extract.feature_settings import settle_features
from reelseek.extract.media.reading import open_source
from reelseek.extract.media.sound import SAMPLES_A_SECOND, Sound
from reelseek.extract.planning import Work
from reelseek.search.words.finder import WordFinder
from reelseek.search.words.fusing import fused
from reelseek.search.words.terms import terms_of
from reelseek.store.feature import TextIdentity
from reelseek.store.shard import Entry, Video
from reelseek.store.store import Store
from reelseek.store.timed_text import TimedText
from reelseek.store.writer import ShardWriter

_WORDS_AN_HOUR, _WORDS_A_CUE, _WORDS_A_RUN = 9000, 6, 12


def _extracting(feature: str, store: Path) -> Callable[[Sequence[Path]], tuple[float, list[str]]]:
    """Loads the model, and gives a function from files to the seconds that extracting them takes, and their text."""
    from reelseek.extract.words.text_extractor import TextExtractor

    opened = Store(store, create=True)
    extractor = TextExtractor(opened, settle_features(opened, [feature], {})[0], Hardware("cpu"))

    def extract(files: Sequence[Path]) -> tuple[float, list[str]]:
        work, entries = [Work(Video(file.name, str(file)), ()) for file in files], list[Entry]()
        seconds = seconds_of(lambda: extractor.run(work, entries.append, lambda share: None))
        texts = {entry.video.id: joined(entry.text.lines()) for entry in entries}
        return seconds, [texts[file.name] for file in files]

    return extract


def speech(material: Path, model: str = "openai/whisper-base", voiced: int = 4) -> list[dict[str, Any]]:
    """Beside the transformers pipeline in float32, decoding greedily too. Ours also reads the files and stores."""
    import torch
    from transformers import pipeline
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    normalised = EnglishTextNormalizer(read_json(hub_file(model, "normalizer.json")))
    peer: Any = pipeline("automatic-speech-recognition", model, dtype=torch.float32, device="cpu")
    peer = partial(peer, return_timestamps=True, generate_kwargs={"num_beams": 1})
    peer(np.zeros(SAMPLES_A_SECOND, np.float32))
    tests, rows = [each for each in read_known(material) if each.split == "test"], []
    groups = {
        "real speech": [each for each in tests if each.material in ("screencast", "read speech")],
        "text to speech": [each for each in tests if each.material == "text to speech"][:voiced],
    }
    with scratch_folder() as scratch:
        extract = _extracting(f"speech=whisper:{model}", scratch)
        for group, known in groups.items():
            files = [material / "videos" / each.video for each in known]
            sounds = [np.concatenate([samples for _, samples in Sound(file).pieces()]) for file in files]
            started = time.perf_counter()
            texts = {"pipeline": [peer(sound)["text"] for sound in sounds]}
            peer_seconds = time.perf_counter() - started
            seconds, texts["reelseek"] = extract(files)
            row = {"material": group, "minutes": sum(map(len, sounds)) / SAMPLES_A_SECOND / 60, "seconds": seconds}
            row |= {"pipeline_seconds": peer_seconds, "times_as_fast": peer_seconds / seconds}
            truths = [normalised(each.text).split() for each in known]
            for name, heard in texts.items():
                errors = map(Levenshtein.distance, truths, (normalised(text).split() for text in heard))
                row[f"{name}_wer"] = 100 * sum(errors) / sum(map(len, truths))
            rows.append(row | {"words": sum(map(len, truths))})
    return rows


def _distinct_words(texts: Iterable[str]) -> set[str]:
    return {term for text in texts for term in terms_of(text, "english")}


def screen_text(video: Path, start: float = 0, seconds: float = 120) -> dict[str, Any]:
    """A part of VIDEO, beside the same reader and threads on one whole frame of every second."""
    from reelseek.extract.words.screen_changes import LONGEST_SIDE, Change, looks_at, shrunk
    from reelseek.extract.words.screen_reader import ScreenReader

    with scratch_folder() as scratch:
        part, reader = scratch / "part.mp4", ScreenReader()
        ffmpeg("-ss", start, "-i", video, "-t", seconds, "-an", "-c", "copy", part)
        our_seconds, texts = _extracting("screen-text", scratch / "store")([part])
        started = time.perf_counter()
        images = (shrunk(picture, LONGEST_SIDE) for times, picture in looks_at(open_source(part), 1) for _ in times)
        with ThreadPoolExecutor(reader.lanes) as lanes:
            readings = list(lanes.map(reader.read, (Change(0, 0, each.height, np.asarray(each)) for each in images)))
        every_seconds = time.perf_counter() - started
    ours, by_frame = _distinct_words(texts), [_distinct_words(line[0] for line in each.lines) for each in readings]
    all_words = set().union(*by_frame)
    return {
        "frames": len(readings),
        "seconds": our_seconds,
        "every_frame_seconds": every_seconds,
        "share_of_the_time": our_seconds / every_seconds,
        "distinct_words": len(all_words),
        "percent_of_distinct_words": 100 * len(ours & all_words) / len(all_words),
        "percent_of_each_frames_words": 100 * sum(len(ours & each) for each in by_frame) / sum(map(len, by_frame)),
    }


def _fill_with_talk(store: Store, talk: Sequence[str], hours: int) -> None:
    """Hour-long videos, each of random runs of a real talk's words."""
    store.define("talk", TextIdentity())
    cues = [f"{' '.join(talk[first : first + _WORDS_A_CUE])}\n".encode() for first in range(len(talk))]
    chance, count = np.random.default_rng(0), _WORDS_AN_HOUR // _WORDS_A_CUE
    times = np.linspace(0, 3600, count + 1)
    with ShardWriter(store.feature("talk")) as writer:
        for hour in range(hours):
            runs = chance.integers(0, len(talk) - _WORDS_A_RUN, (_WORDS_AN_HOUR // _WORDS_A_RUN, 1))
            lines = [cues[first] for first in (runs + np.arange(0, _WORDS_A_RUN, _WORDS_A_CUE)).ravel().tolist()]
            offsets, content = np.cumsum([0, *map(len, lines)]), np.frombuffer(b"".join(lines), np.uint8)
            text = TimedText(times[:-1], times[1:], np.full(count, b"en"), offsets, content)
            writer.add(Entry(Video(f"{hour}.mp4"), duration_seconds=3600, text=text))


def word_search(material: Path, annotations: Path, store: Path, hours: int = 10_000) -> list[dict[str, Any]]:
    """The milliseconds that words add to a warm search of STORE, which is filled with HOURS of talk if it is new."""
    talk, opened = " ".join(read_json(material / "other_talks.json")).split(), Store(store, create=True)
    if not opened.text_names():
        _fill_with_talk(opened, talk, hours)
    finder, chance = WordFinder.of(opened), random.Random(0)

    def runs(words: Sequence[str], shortest: int, longest: int) -> list[str]:
        firsts = (chance.randrange(len(words) - longest) for _ in range(200))
        return [" ".join(words[first : first + chance.randint(shortest, longest)]) for first in firsts]

    unsaid = " ".join(each.text for each in read_known(material) if each.material == "screencast").split()
    captions = [caption.text for caption in load_dataset("msrvtt-1ka", annotations) if caption.split == "test"]
    queries = {
        "one word": runs(talk, 1, 1),
        "3 to 6 words that are said": runs(talk, 3, 6),
        "3 to 6 words from another talk": runs(unsaid, 3, 6),
        "1k-A captions": captions[:200],
    }

    def search(text: str) -> None:
        fused(text, [], WordFinder.of(opened, finder).find(text, 10), 10)

    rows = []
    for kind, texts in queries.items():
        times = 1000 * np.array([seconds_of(partial(search, text)) for text in texts])
        rows.append({"queries": kind, "median_ms": float(np.median(times)), "p95_ms": float(np.percentile(times, 95))})
    return rows


def long_recording(material: Path, hours: float = 3, model: str = "tiny", every: int = 300) -> list[dict[str, Any]]:
    """Peak memory of speech on a tenth of HOURS and on all. Half a minute in EVERY seconds is speech, amid noise."""
    rows = []
    with scratch_folder() as scratch:
        inputs = "-f", "lavfi", "-i", "color=s=64x48:r=1", "-i", material / "videos/read.mp4"
        mix = "[1:a]atrim=0:30,aresample=16000,apad[said];anoisesrc=r=16000:a=0.003[room];[said][room]amix"
        ffmpeg(*inputs, "-filter_complex", mix, "-map", "0:v", "-t", every, "-c:a", "flac", scratch / "piece.mkv")
        _extracting(f"speech=whisper:{model}", scratch / "first")  # Converting the model must not count.
        for length in (hours / 10, hours):
            video, store = scratch / f"{length}.mkv", scratch / f"store-{length}"
            ffmpeg("-stream_loop", -1, "-i", scratch / "piece.mkv", "-t", 3600 * length, "-c", "copy", video)
            done = reelseek("extract", video, "--features", f"speech=whisper:{model}", "--store", store)
            rows.append(
                {"hours": length, "words": Collection(store).info().features[0].frames, "peak_mb": done.peak_mb}
            )
    return rows


COMMANDS = (speech, screen_text, word_search, long_recording)
