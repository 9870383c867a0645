"""Every GPU measurement. Weights are seeded and random, which times the same as real ones."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from reelseek.benchmarks.processes import scratch_folder, seconds_of
from reelseek.benchmarks.speed.footage import footage
from reelseek.benchmarks.speed.training import training
from reelseek.core.arrays import Array, slices, unit
from reelseek.core.hardware import Hardware, core_count
from reelseek.extract.extractor import Extractor
from reelseek.extract.feature_settings import settle_features
from reelseek.extract.lanes import Lanes
from reelseek.extract.photographs import sample_pictures
from reelseek.extract.planning import Work
from reelseek.extract.sources import find_videos
from reelseek.store.shard import Video
from reelseek.store.store import Store

_ARCHITECTURE = "ViT-B-32-quickgelu"
_FRAMES = 80_000


class _Transformed(torch.utils.data.Dataset[torch.Tensor]):
    def __init__(self, pictures: Array, transform: Any) -> None:
        self._pictures, self._transform = pictures, transform

    def __len__(self) -> int:
        return _FRAMES

    def __getitem__(self, number: int) -> torch.Tensor:
        return self._transform(Image.fromarray(self._pictures[number % len(self._pictures)]))


@torch.inference_mode()
def _library_rate(model: Any, transform: Any, pictures: Array) -> float:
    """open_clip under autocast, its own transform in a loader's workers, as clip-retrieval runs it."""
    loader = torch.utils.data.DataLoader(
        _Transformed(pictures, transform), 256, num_workers=core_count(), pin_memory=True
    )

    def encode(batch: torch.Tensor) -> None:
        with torch.autocast("cuda"):
            model.encode_image(batch.cuda(non_blocking=True)).cpu()

    batches = iter(loader)
    encode(next(batches))
    return (_FRAMES - 256) / seconds_of(lambda: list(map(encode, batches)))


def _stage(extractor: Extractor, pictures: Array) -> tuple[float, Array]:
    frames = [pictures[number % len(pictures)] for number in range(_FRAMES)]
    with Lanes(extractor.encoders) as lanes:

        def encode(count: int) -> list[Array]:
            batches = [lanes.submit("clip", frames[part]) for part in slices(count, lanes.batch_sizes["clip"])]
            return [batch.result() for batch in batches]

        vectors = np.concatenate(encode(_FRAMES // 10))[: len(pictures)]
        return _FRAMES / seconds_of(lambda: encode(_FRAMES)), vectors


def _pipeline_rate(extractor: Extractor, videos: Path, count: int) -> float:
    found = find_videos([videos])
    work = [Work(Video(str(number), found[number % len(found)].path), ("clip",)) for number in range(count)]
    rows: list[int] = []
    return 1 / seconds_of(lambda: rows.append(extractor.run(work).frames)) * rows[0]


def gpu(videos: Path, device: str = "cuda:0", large: bool = True) -> dict[str, Any]:
    """The CLIP stage beside open_clip, the pipeline on VIDEOS and on large footage, and a full-size LAFF epoch."""
    import open_clip

    hardware = Hardware(device)
    result: dict[str, Any] = {"gpu": torch.cuda.get_device_name(hardware.torch_device)}
    torch.manual_seed(0)
    model, _, transform = open_clip.create_model_and_transforms(_ARCHITECTURE)
    pictures = sample_pictures(1022, 224, 224)
    with scratch_folder() as scratch, torch.cuda.device(hardware.torch_device):
        torch.save(model.eval().state_dict(), scratch / "weights.pt")
        store = Store(scratch / "store", create=True)
        extractor = Extractor(
            store, settle_features(store, [f"clip={_ARCHITECTURE}@{scratch / 'weights.pt'}"], {}), hardware
        )
        rate, vectors = _stage(extractor, pictures)
        with torch.inference_mode():
            expected = model.encode_image(torch.stack([transform(Image.fromarray(each)) for each in pictures[:64]]))
        result |= {
            "stage_frames_per_second": rate,
            "open_clip_frames_per_second": _library_rate(model.cuda(), transform, pictures),
        }
        result["ratio"] = rate / result["open_clip_frames_per_second"]
        result["worst_cosine_to_cpu"] = float(np.sum(unit(vectors[:64]) * unit(expected.numpy()), 1).min())
        result["pipeline_frames_per_second"] = _pipeline_rate(extractor, videos, 2000)
        for kind in ("1080p", "1080p-long-gop", "4k-hevc") if large else ():
            footage(videos, scratch / kind, kind, seconds=9 if "long" in kind else 3, loops=14, files=1)
            result[f"{kind}_frames_per_second"] = _pipeline_rate(extractor, scratch / kind, 2 * core_count())
    return result | {"laff_seconds_per_epoch": training(epochs=3, device=device)["seconds_per_epoch"]}


COMMANDS = (gpu,)
