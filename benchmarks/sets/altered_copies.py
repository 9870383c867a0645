"""Constructed copies of real footage, among different recordings of the same cameras and screens. Needs `ffmpeg`."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from reelseek.benchmarks.sets.ffmpeg import ffmpeg
from reelseek.benchmarks.sets.recorded import files_in
from reelseek.core.files import write_json
from reelseek.extract.media.reading import open_source

STRETCH_SECONDS = 20
_SHORTEST_SOURCE_SECONDS = 10
_MOST_HEIGHT = 360
_MOST_FPS = 15
# Settings were chosen on other recordings of the same sources.
_SIGNS = ("milk", "night", "no", "please", "school", "sister", "sorry", "student", "thanks", "walk", "want", "yes")
_KNOTS = ("D001", "D002", "D003", "F001", "F002", "G005")
_SCENES = range(6, 12)

_CENTRED = "(ow-iw)/2:(oh-ih)/2"
_LOGO = (
    "drawbox=iw*{0}:ih*{1}:iw/4:ih*0.15:red:fill,"
    "drawtext=text=NEWS 24:x=w*{0}+4:y=h*{1}+4:fontsize=h/13:fontcolor=white"
)
ALTERATIONS = {
    "bars": [
        f"pad=iw:iw:{_CENTRED}",
        f"pad=ih*21/9:ih:{_CENTRED}",
        f"pad=iw*5/4:ih*5/4:{_CENTRED}",
        "split[a][b];[a]scale=12:16,scale={width}:trunc({width}*2/3)*2,setsar=1[c];[c][b]overlay=0:(H-h)/2",
    ],
    "watermark": [
        _LOGO.format(0.72, 0.81),
        "drawtext=text=PREVIEW:x=(w-tw)/2:y=(h-th)/2:fontsize=h/5:fontcolor=white@0.5",
        _LOGO.format(0.03, 0.04),
    ],
    "turn": ["transpose=clock", "transpose=cclock", "hflip,vflip"],
    "mirror": ["hflip"],
    "half": ["scale=trunc(iw/4)*2:-2"],
}
"""FFmpeg's filters for each kind of copy. Sources take the variants in turn."""


def _encode(source: Path, filters: str, target: Path, *options: str) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    codec = ["-an", "-pix_fmt", "yuv420p", "-c:v", "libx264", "-preset", "superfast"]
    ffmpeg("-i", source, "-vf", filters, *codec, *options, target)


def _stretches(recording: Path, folder: Path) -> list[Path]:
    """A recording cut end to end, so that no two pieces share a frame."""
    timeline = open_source(recording).timeline
    fps = min(round(len(timeline.seconds) / timeline.duration_seconds), _MOST_FPS)
    size = f"scale='trunc(oh*dar/2)*2':'min(ih,{_MOST_HEIGHT})',setsar=1"
    cutting = f"-force_key_frames expr:gte(t,n_forced*{STRETCH_SECONDS}) -f segment -segment_time {STRETCH_SECONDS}"
    options = f"-crf 20 {cutting} -segment_time_delta 0.01 -reset_timestamps 1".split()
    _encode(recording, f"setpts=PTS-STARTPTS,fps={fps},{size}", folder / f"{recording.stem}-%02d.mp4", *options)
    return sorted(folder.glob(f"{recording.stem}-[0-9][0-9].mp4"))


def _copies(source: Path, number: int, out: Path, random: np.random.Generator) -> list[dict[str, Any]]:
    video = open_source(source)
    seconds, width = video.timeline.seconds, next(iter(video.pictures(np.zeros(1, int))))[1].size[0]
    length = random.uniform(4, 8)
    # An excerpt never starts on a whole second, where its sampled frames would be the source's own.
    first = random.choice(np.flatnonzero((seconds + length < seconds[-1]) & (np.abs(seconds - seconds.round()) > 0.03)))
    stop = seconds.searchsorted(seconds[first] + length)
    filters = {kind: each[number % len(each)].replace("{width}", str(width)) for kind, each in ALTERATIONS.items()}
    filters["excerpt"] = f"trim=start_frame={first}:end_frame={stop},setpts=PTS-STARTPTS"
    copies: list[dict[str, Any]] = []
    for kind, chain in filters.items():
        _encode(source, chain, out / kind / source.name, "-crf", "28")
        copies.append({"id": f"{kind}/{source.name}", "kind": kind})
    copies[-1] |= {"start_seconds": float(seconds[first]), "end_seconds": float(seconds[stop])}
    return copies


def altered_copies(
    videos: Path, jigsaws: Path, handwash: Path, intel: Path, screencast: Path, out: Path, each: int = 10
) -> dict[str, Any]:
    """Put real recordings in OUT/whole, and in OUT/cut their stretches and altered copies of some.

    VIDEOS are MSR-VTT's; JIGSAWS and HANDWASH are what their `-set` commands make. EACH stretches of every kind of
    footage get five altered copies and an excerpt of 4 to 8 s.
    """
    recordings = {
        "ordinary": files_in(videos, "*.mp4")[19::40],
        "cameras": [
            *(jigsaws / f"videos/Knot_Tying_{name}.avi" for name in _KNOTS),
            *files_in(handwash, "take0[456]_*.mp4"),
            *(intel / f"{name}.mkv" for name in _SIGNS),
            intel / "one-by-one-person-detection.mp4",
        ],
        "screens": [screencast / f"transnetv2/segments/{number}/segment_{number}.mp4" for number in _SCENES],
    }
    random, truth, whole, cut = np.random.default_rng(0), list[dict[str, Any]](), out / "whole", out / "cut"
    whole.mkdir(parents=True)
    for footage, files in recordings.items():
        copied = sorted(shutil.copyfile(file, whole / file.name) for file in files)
        stretches = [path for recording in copied for path in _stretches(recording, cut / footage)]
        truth += [{"id": f"{footage}/{path.name}", "footage": footage, "kind": "original"} for path in stretches]
        sources = [
            path for path in stretches if open_source(path).timeline.duration_seconds >= _SHORTEST_SOURCE_SECONDS
        ]
        for number, index in enumerate(random.permutation(len(sources))[:each]):
            origin = {"source": f"{footage}/{sources[index].name}", "footage": footage}
            truth += [copy | origin for copy in _copies(sources[index], number, cut, random)]
    write_json(out / "truth.json", truth)
    return {"videos": len(truth), "originals": sum(video["kind"] == "original" for video in truth)}


COMMANDS = (altered_copies,)
