"""Whisper on CTranslate2: a window of speech in, and its words out, each with its time."""

import logging
import subprocess
import sys
import zlib
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
from faster_whisper import WhisperModel
from faster_whisper.audio import pad_or_trim
from faster_whisper.tokenizer import Tokenizer
from faster_whisper.transcribe import get_suppressed_tokens

from reelseek.core.errors import ReelseekError, first_line
from reelseek.core.files import digest
from reelseek.core.hardware import Hardware, core_count
from reelseek.core.progress import task
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.encoders.tower_cache import find_tower, towers_folder
from reelseek.extract.media.sound import SAMPLES_A_SECOND
from reelseek.extract.words.jobs import SpeechJob, TextJob
from reelseek.extract.words.reader import Transcript
from reelseek.extract.words.voice import Window
from reelseek.store.timed_text import Cue

WEIGHTS_FILE = "weights.txt"
_LAYOUT_VERSION = 1
_MOST_CPU_LANES = 16
_LANES_A_GPU = 3
# Whisper's own tests of a result: that it is not a loop, and not a guess at something other than speech.
_LOOP_COMPRESSION = 2.4
_NO_SPEECH_PROBABILITY = 0.6
_LOW_LOG_PROBABILITY = -1.0


class WhisperReader:
    """The language is detected in each window, so a recording may change it."""

    job: type[TextJob] = SpeechJob
    transcript = Transcript

    def __init__(self, spec: Spec, hardware: Hardware) -> None:
        folder = _converted(spec)
        self.weights = (folder / WEIGHTS_FILE).read_text()
        self._model = _on_gpus(folder, hardware) or _on_cpu(folder, hardware)
        self.lanes: int = self._model.model.num_workers
        self._suppressed = list(get_suppressed_tokens(self._tokenizer("en"), [-1]))

    def _tokenizer(self, language: str) -> Any:
        return Tokenizer(self._model.hf_tokenizer, self._model.model.is_multilingual, "transcribe", language)

    def read(self, window: Window) -> list[Cue]:
        spectra = self._model.feature_extractor(window.samples)[:, :-1]
        heard = self._model.encode(pad_or_trim(spectra))
        runtime = self._model.model
        language = runtime.detect_language(heard)[0][0][0].strip("<|>") if runtime.is_multilingual else "en"
        tokenizer = self._tokenizer(language)
        tokens = self._tokens(heard, tokenizer)
        if not tokens:
            return []
        [words] = self._model.find_alignment(tokenizer, [tokens], heard, spectra.shape[1])
        return [Cue(*window.in_video(start, end), text, language) for start, end, text in _with_punctuation(words)]

    def _tokens(self, heard: Any, tokenizer: Any) -> list[int]:
        """Empty where the model hears no speech, or cannot stop repeating itself."""
        prompt = [*tokenizer.sot_sequence, tokenizer.no_timestamps]
        options = {"suppress_tokens": self._suppressed, "return_scores": True, "return_no_speech_prob": True}
        for decoding in ({"beam_size": 1}, {"beam_size": 3, "no_repeat_ngram_size": 4}):
            [result] = self._model.model.generate(heard, [prompt], **options, **decoding)
            if result.no_speech_prob > _NO_SPEECH_PROBABILITY and result.scores[0] < _LOW_LOG_PROBABILITY:
                break
            tokens = [token for token in result.sequences_ids[0] if token < tokenizer.eot]
            text = tokenizer.decode(tokens).encode()
            if len(text) <= _LOOP_COMPRESSION * len(zlib.compress(text)):
                return tokens
        return []


def _with_punctuation(words: list[dict[str, Any]]) -> list[tuple[float, float, str]]:
    """The aligner times a comma, and the end of "don't", apart from the word that they belong to."""
    whole: list[tuple[float, float, str]] = []
    for word in words:
        text = word["word"]
        is_attached = whole and not text.startswith(" ") and (text.isascii() or not text.isalnum())
        if is_attached:
            start, end, before = whole[-1]
            whole[-1] = start, word["end"] if any(map(str.isalnum, text)) else end, before + text
        else:
            whole.append((word["start"], word["end"], text))
    return whole


def _on_cpu(folder: Path, hardware: Hardware) -> Any:
    """A window for each core is faster than all cores on one."""
    lanes = min(core_count(), _MOST_CPU_LANES)
    precision = "auto" if hardware.precision == "auto" else "float32"
    return WhisperModel(
        str(folder), "cpu", compute_type=precision, cpu_threads=core_count() // lanes, num_workers=lanes
    )


def _on_gpus(folder: Path, hardware: Hardware) -> Any:
    """``None`` if the CPU is to do it."""
    named = hardware.device.startswith("cuda")
    count = ctranslate2.get_cuda_device_count() if named or hardware.device == "auto" else 0
    if not (count or named):
        return None
    numbers = [int(hardware.device[5:])] if ":" in hardware.device else list(range(max(count, 1)))
    precision = "float32" if hardware.precision == "float32" else "float16"
    try:
        model = WhisperModel(str(folder), "cuda", numbers, precision, num_workers=_LANES_A_GPU)
        # CUDA's libraries are looked for only at the first use.
        model.encode(pad_or_trim(model.feature_extractor(np.zeros(SAMPLES_A_SECOND, np.float32))))
    except (RuntimeError, ValueError) as error:
        if named:
            raise ReelseekError(f"Whisper cannot run on '{hardware.device}': {first_line(error)}") from error
        logging.getLogger("reelseek").warning("Whisper runs on the CPU, as the GPU fails it: %s", first_line(error))
        return None
    return model


def _converted(spec: Spec) -> Path:
    folder, kind = towers_folder(), f"whisper-{digest([_LAYOUT_VERSION, spec.cache_key()])}"
    found = find_tower(kind)
    if found is not None:
        return found
    # In a process of its own, so that this one never holds the model twice.
    command = [sys.executable, "-P", "-m", "reelseek.extract.words.whisper_conversion", spec.model, str(folder), kind]
    with task(f"Preparing {spec.model}, once", 1, "model"):
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    found = find_tower(kind)
    if found is None:
        cause = done.stderr.strip().rpartition("\n")[2] or f"its conversion ended with status {done.returncode}"
        raise ReelseekError(f"Cannot prepare the Whisper model '{spec.model}'. {cause}")
    return found
