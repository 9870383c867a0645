"""Cuts and converted playback, beside the ffmpeg command that a user would type."""

from functools import partial
from pathlib import Path

import numpy as np

from reelseek.benchmarks.processes import scratch_folder, seconds_of
from reelseek.benchmarks.sets.ffmpeg import ffmpeg
from reelseek.extract.media.clips import PREVIEW_SECONDS, preview_from, write_cut
from reelseek.extract.media.footage import Footage
from reelseek.extract.originals import measured

_SAME_QUALITY = ("-c:v", "libx264", "-preset", "veryfast", "-crf", "18", "-c:a", "aac", "-b:a", "192k")


def _until_playable(footage: Footage, start: float) -> None:
    next(part for part in preview_from(footage, start) if b"mdat" in part)


def cuts(video: Path, spans: int = 3, seconds: float = 4) -> dict[str, float]:
    """Cut SPANS evenly spread spans of VIDEO, and convert it for a browser. It gets AC-3 noise, in an MKV."""
    with scratch_folder() as scratch:
        source, noise = scratch / "source.mkv", ("-f", "lavfi", "-i", "anoisesrc=color=pink")
        ffmpeg("-i", video, *noise, "-map", "0:v", "-map", "1:a", "-shortest", "-c:v", "copy", "-c:a", "ac3", source)
        footage, ours, theirs = measured(Footage(source)), 0.0, 0.0
        starts = np.linspace(0, footage.duration_seconds - seconds, spans + 2)[1:-1].round(1).tolist()
        for start in starts:
            span = "-ss", start, "-i", source, "-t", seconds
            ours += seconds_of(partial(write_cut, footage, start, start + seconds, scratch / "ours.mp4"))
            theirs += seconds_of(partial(ffmpeg, *span, *_SAME_QUALITY, scratch / "theirs.mp4"))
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
