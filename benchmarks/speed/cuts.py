"""Cuts and converted playback, beside the ffmpeg command that a user would type."""

import subprocess
from functools import partial
from pathlib import Path

import numpy as np

from reelseek.benchmarks.processes import scratch_folder, seconds_of
from reelseek.extract.media.clips import PREVIEW_SECONDS, preview_from, write_cut
from reelseek.extract.media.footage import Footage
from reelseek.extract.originals import measured

_SAME_QUALITY = ("-c:v", "libx264", "-preset", "veryfast", "-crf", "18", "-c:a", "aac", "-b:a", "192k")


def _ffmpeg(video: Path, start: float, seconds: float, target: Path) -> None:
    span = ("-ss", str(start), "-i", str(video), "-t", str(seconds))
    subprocess.run(["ffmpeg", "-v", "error", "-y", *span, *_SAME_QUALITY, str(target)], check=True)


def _until_playable(footage: Footage, start: float) -> None:
    next(part for part in preview_from(footage, start) if b"mdat" in part)


def cuts(video: Path, spans: int = 3, seconds: float = 4) -> dict[str, float]:
    """Cut SPANS evenly spread spans of VIDEO, and convert it for a browser. Needs ffmpeg on PATH."""
    footage = measured(Footage(video))
    starts = np.linspace(0, footage.duration_seconds - seconds, spans + 2)[1:-1].round(1).tolist()
    ours, theirs = 0.0, 0.0
    with scratch_folder() as scratch:
        for start in starts:
            ours += seconds_of(partial(write_cut, footage, start, start + seconds, scratch / "ours.mp4"))
            theirs += seconds_of(partial(_ffmpeg, video, start, seconds, scratch / "theirs.mp4"))
    waits = [seconds_of(partial(_until_playable, footage, start)) for start in starts]
    converting = seconds_of(lambda: list(preview_from(footage, 0)))
    return {
        "cut_seconds": ours / spans,
        "ffmpeg_seconds": theirs / spans,
        "times_ffmpeg": theirs / ours,
        "seconds_until_playable": float(np.median(waits)),
        "conversion_times_real_time": min(PREVIEW_SECONDS, footage.duration_seconds) / converting,
    }


COMMANDS = (cuts,)
