"""Every GPU measurement. Weights are seeded and random, which times the same as real ones."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from reelseek.benchmarks.processes import scratch_folder, seconds_of
from reelseek.benchmarks.speed.extraction import Trial
from reelseek.benchmarks.speed.gate import cosines_of
from reelseek.benchmarks.speed.torchcodec_loop import torchcodec_loop
from reelseek.core.arrays import Array, slices
from reelseek.core.hardware import Hardware, core_count
from reelseek.extract.lanes import Lanes
from reelseek.extract.photographs import sample_pictures

_ARCHITECTURE = "ViT-B-32-quickgelu"
_BATCH_SIZE = 256
_COMPARED = 32

Encode = Callable[[torch.Tensor], Array]


class _Transformed(torch.utils.data.Dataset[torch.Tensor]):
    def __init__(self, frames: list[Array], transform: Any) -> None:
        self._frames, self._transform = frames, transform

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, number: int) -> torch.Tensor:
        return self._transform(Image.fromarray(self._frames[number]))


def _under_autocast(model: Any, device: torch.device) -> Encode:
    model = model.to(device)

    def encode(batch: torch.Tensor) -> Array:
        with torch.inference_mode(), torch.autocast(device.type):
            return model.encode_image(batch.to(device, non_blocking=True)).float().cpu().numpy()

    return encode


def _library_rate(encode: Encode, dataset: _Transformed) -> float:
    """open_clip's own transform in a loader's workers, as clip-retrieval runs it."""
    size, pinned = min(_BATCH_SIZE, len(dataset) // 2), torch.cuda.is_available()
    batches = iter(torch.utils.data.DataLoader(dataset, size, num_workers=core_count(), pin_memory=pinned))
    encode(next(batches))
    return (len(dataset) - size) / seconds_of(lambda: list(map(encode, batches)))


def _stage(trial: Trial, frames: list[Array]) -> tuple[float, Array]:
    """The rate from decoded frames, and the first ones' vectors."""
    with Lanes(trial.extractor.encoders) as lanes:

        def encode(count: int) -> list[Array]:
            batches = [lanes.submit("clip", frames[part]) for part in slices(count, lanes.batch_sizes["clip"])]
            return [batch.result() for batch in batches]

        vectors = np.concatenate(encode(max(len(frames) // 10, _COMPARED)))[:_COMPARED]
        return len(frames) / seconds_of(lambda: encode(len(frames))), vectors


def _pipeline_rate(trial: Trial) -> float:
    seconds = trial.seconds(trial.work)
    return sum(len(trial.stored(item).frames) for item in trial.work) / seconds


def _beside_torchcodec(trial: Trial, encode: Encode, device: str) -> dict[str, float]:
    """The peer reads the same frames, decoding on the CPU and then on the device. The ratio is to the faster."""
    result, rates = {"large_frames_per_second": _pipeline_rate(trial)}, []
    wanted = [(item.video.path, trial.frame_numbers(item)[:, 0]) for item in trial.work]
    ours = np.concatenate([trial.stored(item).frames for item in trial.work])
    for decoding_on in dict.fromkeys(("cpu", device)):
        torchcodec_loop(encode, [(wanted[0][0], wanted[0][1][:2])], decoding_on)
        started = time.perf_counter()
        theirs = np.concatenate(torchcodec_loop(encode, wanted, decoding_on))
        rates.append(len(theirs) / (time.perf_counter() - started))
        result[f"torchcodec_on_{decoding_on}_frames_per_second"] = rates[-1]
        result[f"torchcodec_on_{decoding_on}_worst_cosine"] = float(cosines_of(ours, theirs).min())
    return result | {"large_ratio": result["large_frames_per_second"] / max(rates)}


def gpu(
    videos: Path, large_videos: Path, device: str = "cuda:0", frames: int = 80_000, limit: int | None = None
) -> dict[str, Any]:
    """The CLIP stage beside open_clip; the pipeline on VIDEOS; and on LARGE_VIDEOS beside torchcodec with open_clip.

    Give `footage` at least two files a core, or the cores will not be kept busy.
    """
    import open_clip

    hardware = Hardware(device, "half")
    torch.manual_seed(0)
    model, _, transform = open_clip.create_model_and_transforms(_ARCHITECTURE)
    pictures = sample_pictures(min(frames, 1022), 224, 224)
    repeated = [pictures[number % len(pictures)] for number in range(frames)]
    decoded = _Transformed(repeated, transform)
    with torch.inference_mode():
        expected = model.eval().encode_image(torch.stack([decoded[number] for number in range(_COMPARED)])).numpy()
    with scratch_folder() as scratch:
        torch.save(model.state_dict(), scratch / "weights.pt")
        features = [f"clip={_ARCHITECTURE}@{scratch / 'weights.pt'}"]
        small = Trial(scratch / "small", videos, features, limit, hardware)
        rate, vectors = _stage(small, repeated)
        encode = _under_autocast(model, torch.device(device))
        library_rate = _library_rate(encode, decoded)
        return {
            "stage_frames_per_second": rate,
            "open_clip_frames_per_second": library_rate,
            "ratio": rate / library_rate,
            "worst_cosine_to_cpu": float(cosines_of(vectors, expected).min()),
            "pipeline_frames_per_second": _pipeline_rate(small),
            **_beside_torchcodec(Trial(scratch / "large", large_videos, features, limit, hardware), encode, device),
        }


COMMANDS = (gpu,)
