"""The strongest whole-pipeline peer: torchcodec seeks to the wanted frames, in a thread for each core."""

import importlib
import importlib.util
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torchvision.transforms import v2

from reelseek.core.arrays import Array, slices
from reelseek.core.errors import ReelseekError
from reelseek.core.hardware import core_count

_FRAMES_A_BATCH = 24


def torchcodec_loop(
    encode: Callable[[torch.Tensor], Array], videos: Sequence[tuple[str, Array]], decoding_on: str = "cpu"
) -> list[Array]:
    """The vectors of each path's numbered frames. ``encode`` takes CLIP's normalised input, from several threads."""
    from open_clip import OPENAI_DATASET_MEAN, OPENAI_DATASET_STD

    if not importlib.util.find_spec("torchcodec"):
        raise ReelseekError("This peer is not installed: pip install torchcodec")
    decoders = importlib.import_module("torchcodec.decoders")
    transform = v2.Compose(
        [
            v2.Resize(224, v2.InterpolationMode.BICUBIC),
            v2.CenterCrop(224),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(OPENAI_DATASET_MEAN, OPENAI_DATASET_STD),
        ]
    )

    def vectors(video: tuple[str, Array]) -> Array:
        path, numbers = video
        decoder = decoders.VideoDecoder(path, device=decoding_on, seek_mode="approximate", num_ffmpeg_threads=1)
        batches = (decoder.get_frames_at(numbers[part].tolist()).data for part in slices(len(numbers), _FRAMES_A_BATCH))
        return np.concatenate([encode(transform(batch)) for batch in batches])

    torch_threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(core_count(), initializer=torch.set_num_threads, initargs=(1,)) as pool:
            return list(pool.map(vectors, videos))
    finally:
        torch.set_num_threads(torch_threads)
