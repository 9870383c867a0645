"""Videos whose frames show their own number, and whose sound tells the second by its pitch."""

from fractions import Fraction

import av
import numpy as np
from toy import number_of, numbered

RATE = 48_000


def pitch_at(second):
    return 300 + 50 * second


def sounding_video(path, seconds, fps=10, codec="libx264", sound="aac", frames=None, metadata=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = frames or numbered(round(seconds * fps))
    with av.open(str(path), "w") as container:
        container.metadata.update(metadata or {})
        pictures = container.add_stream(codec, rate=fps, options={"g": "12", **options})
        pictures.codec_context.height, pictures.codec_context.width = frames[0].shape[:2]
        track, packets = container.add_stream(sound, RATE, layout="stereo", options={"b": "96k"}), []
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = number, 1 / Fraction(fps)
            packets += pictures.encode(frame)
        for second in range(seconds):
            tone = np.sin(2 * np.pi * pitch_at(second) * np.arange(RATE) / RATE).astype(np.float32) / 4
            frame = av.AudioFrame.from_ndarray(np.stack([tone, tone]), "fltp", "stereo")
            frame.sample_rate, frame.pts, frame.time_base = RATE, second * RATE, Fraction(1, RATE)
            packets += track.encode(frame)
        packets += [*pictures.encode(), *track.encode()]
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def pictures_in(file):
    with av.open(file) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def numbers_in(file):
    return [number_of(picture) for picture in pictures_in(file)]


def seconds_heard(file, *instants):
    """Which second of the source sounds at each instant of a file, or ``None`` for silence."""
    with av.open(file) as container:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    heard = []
    for instant in instants:
        window = samples[round((instant - 0.02) * RATE) :][: RATE // 25]
        pitch = np.abs(np.fft.rfft(window, RATE)).argmax()
        heard.append(round((pitch - pitch_at(0)) / 50) if np.abs(window).max() > 0.05 else None)
    return heard
