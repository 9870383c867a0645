"""The real recordings of procedures, as videos or features with `recordings.csv` and `steps.csv`."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from reelseek.benchmarks.sets.ffmpeg import ffmpeg
from reelseek.core.errors import ReelseekError
from reelseek.core.files import read_json
from reelseek.core.tables import write_csv

_HANDWASH_TAKES = range(2, 11)
_HANDWASH_STEPS = (1, 2, 4, 5, 7, 9, 11)
_JIGSAWS_FPS = 30
_RECIPES = {"10": "Pinwheels", "13": "Butter Corn Cup", "16": "Scrambled Eggs", "17": "Cucumber Raita"}
_UNMEASURED_RECORDINGS = ("16_3", "16_17", "16_20", "16_40")


def files_in(folder: Path, pattern: str) -> list[Path]:
    """In the order of their names. None means that the folder is not the source that was asked for."""
    files = sorted(folder.glob(pattern), key=lambda path: path.name)
    if not files:
        raise ReelseekError(f"'{folder}' has no {pattern}. docs/figures.md lists the sources.")
    return files


def handwash_set(source: Path, out: Path) -> dict[str, Any]:
    """Five seconds of each step of nine takes. SOURCE is a checkout of huiwen99/HandWash."""
    clips = files_in(source, "Mock_HandWashDataset/*/*/HandWash_*.mp4")
    out.mkdir(parents=True)
    for clip in clips:
        _, take, _, step, *_ = clip.name.split("_")
        if int(take) in _HANDWASH_TAKES and int(step) in _HANDWASH_STEPS:
            target = out / f"take{int(take):02}_step{step}.mp4"
            ffmpeg("-ss", 1, "-t", 5, "-i", clip, "-an", "-vf", "fps=8,scale=360:240", "-crf", 24, target)
    return {"clips": len(list(out.iterdir()))}


def _step(video: str, step: object, start: float, end: float) -> dict[str, object]:
    return {"video_id": video, "step": step, "start_seconds": round(start, 1), "end_seconds": round(end, 1)}


def jigsaws_set(source: Path, out: Path) -> dict[str, Any]:
    """Knot tying, from the first camera. SOURCE holds JIGSAWS's folder Knot_Tying."""
    transcriptions, recordings, steps = files_in(source, "Knot_Tying/transcriptions/*.txt"), [], []
    (out / "videos").mkdir(parents=True)
    for path in transcriptions:
        name, gestures = path.stem, [line.split() for line in path.read_text().splitlines()]
        shutil.copyfile(source / f"Knot_Tying/video/{name}_capture1.avi", out / f"videos/{name}.avi")
        order, person = "-".join(gesture for _, _, gesture in gestures), name.removeprefix("Knot_Tying_")[0]
        recordings.append({"video_id": name, "procedure": order, "person": person})
        steps += [
            _step(name, step, int(start) / _JIGSAWS_FPS, int(end) / _JIGSAWS_FPS) for start, end, step in gestures
        ]
    write_csv(out / "recordings.csv", recordings)
    write_csv(out / "steps.csv", steps)
    return {"recordings": len(recordings), "steps": len(steps)}


def _cooking_label(steps: Iterable[dict[str, Any]]) -> str:
    errors = {error["tag"] for step in steps for error in step.get("errors", [])}
    if errors & {"Missing Step", "Order Error"}:
        return "wrong"
    return "other" if errors else "correct"


def captaincook_set(annotations: Path, features: Path, out: Path) -> dict[str, Any]:
    """Four recipes, as rows at 0.5 fps. A recording is wrong if a step is missing or out of order.

    ANNOTATIONS is a checkout of CaptainCook4D/annotations, and FEATURES of ValeriaMegale/aml-2025-mistake-detection.
    """
    [listing] = files_in(annotations, "annotation_json/error_annotations.json")
    annotated = {each["recording_id"]: each["step_annotations"] for each in read_json(listing)}
    files = {path.name.partition("_360p")[0]: path for path in files_in(features, "data/step3/features/*.npz")}
    arrays, recordings, steps = {}, [], []
    for recording in sorted(files, key=lambda name: [*map(int, name.split("_"))]):
        recipe, name = _RECIPES.get(recording.partition("_")[0]), f"r{recording}"
        if recipe and recording not in _UNMEASURED_RECORDINGS:
            arrays[name] = np.load(files[recording])["features"][::2].astype(np.float16)
            recordings.append({"video_id": name, "task": recipe, "label": _cooking_label(annotated[recording])})
            done = [step for step in annotated[recording] if step["start_time"] >= 0]
            steps += [_step(name, step["step_id"], step["start_time"], step["end_time"]) for step in done]
    out.mkdir(parents=True)
    np.savez(out / "features.npz", allow_pickle=False, **arrays)
    write_csv(out / "recordings.csv", recordings)
    write_csv(out / "steps.csv", steps)
    return {"recordings": len(recordings), "steps": len(steps)}


COMMANDS = (handwash_set, jigsaws_set, captaincook_set)
