"""Encoders that need no weights, and videos that they can tell apart."""

import os
import time
import zlib
from fractions import Fraction

import av
import numpy as np

from reelseek import Framing

COLOURS = {
    "red": (220, 30, 30),
    "green": (30, 200, 60),
    "blue": (30, 50, 220),
    "yellow": (230, 220, 40),
    "purple": (150, 40, 180),
    "cyan": (40, 210, 220),
    "white": (240, 240, 240),
    "black": (0, 0, 0),
}
PALETTE = np.array(list(COLOURS.values()))


class Colours:
    """A picture's vector is its nearness to each named colour; a text's is the colours that it names."""

    framing = Framing(16, 16)
    batch_size = 4

    def encode(self, pixels):
        time.sleep(float(os.environ.get("TOY_SECONDS_A_BATCH", 0)))
        distances = np.linalg.norm(pixels.mean((1, 2))[:, None] - PALETTE, axis=-1)
        return np.exp(-((distances / 70) ** 2)) + 0.01

    def encode_text(self, texts):
        jitter = [np.random.default_rng(zlib.crc32(text.encode())).uniform(0, 0.05, len(COLOURS)) for text in texts]
        return np.array([[colour in text.split() for colour in COLOURS] for text in texts]) + jitter


class Motion:
    """A clip's vector is the mean colour of each of its frames."""

    framing = Framing(8, 8, clip_frames=4, clip_seconds=1.0)

    def encode(self, pixels):
        return pixels.mean((2, 3)).reshape(len(pixels), -1)


class Words:
    """For imported vectors: a text's vector is the sum of a seeded vector for each word."""

    framing = Framing(8, 8)
    dim = 32

    def encode(self, pixels):
        return np.ones((len(pixels), self.dim))

    def encode_text(self, texts):
        return np.array([sum(word_vector(word) for word in text.split()) for text in texts])


def word_vector(word, dim=Words.dim):
    return np.random.default_rng(zlib.crc32(word.encode())).normal(size=dim) / dim**0.5


COLOURS_FEATURE = "colours=python:toy:Colours"
WORDS_FEATURE = "words=python:toy:Words"


def flat(colour, size=(64, 48)):
    return np.full((size[1], size[0], 3), COLOURS.get(colour, colour), np.uint8)


def write(path, frames, fps=10, codec="libx264", pix_fmt="yuv420p", stamps=None, prepare=None, format=None, **options):
    """``stamps`` are in frames of ``fps``; ``prepare`` may set up the stream."""
    path.parent.mkdir(parents=True, exist_ok=True)
    flags = {"movflags": "+faststart"} if path.suffix.lower() in (".mp4", ".mov") else {}
    with av.open(str(path), "w", format=format, options=flags) as container:
        stream = container.add_stream(codec, rate=fps, options=options)
        first = frames[0]
        codec_context = stream.codec_context
        codec_context.height, codec_context.width = (
            (first.height, first.width) if isinstance(first, av.VideoFrame) else first.shape[:2]
        )
        codec_context.pix_fmt = pix_fmt
        if prepare:
            prepare(stream)
        for number, pixels in enumerate(frames):
            frame = pixels if isinstance(pixels, av.VideoFrame) else av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = stamps[number] if stamps else number, Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def colour_video(path, *steps, fps=5):
    """Steps are colours shown for two seconds, or ``(colour, seconds)``."""
    timed = [step if isinstance(step, tuple) else (step, 2) for step in steps]
    frames = [flat(colour) for colour, seconds in timed for _ in range(round(seconds * fps))]
    return write(path, frames, fps, g=str(fps), sc_threshold="0", preset="ultrafast")


def numbered(count, size=(64, 48)):
    """Frames that show their own number, as eight bars that survive compression."""
    bits = (np.arange(count)[:, None] >> np.arange(8)) & 1
    rows = np.repeat(bits * 200 + 28, size[0] // 8, 1).astype(np.uint8)
    return list(np.ascontiguousarray(np.broadcast_to(rows[:, None, :, None], (count, size[1], size[0], 3))))


def number_of(picture):
    bars = np.asarray(picture).mean((0, 2)).reshape(8, -1).mean(1)
    return int(((bars > 128) << np.arange(8)).sum())
