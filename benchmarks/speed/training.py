"""Training and ranking at the full benchmarks' sizes, on synthetic features and captions."""

import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from reelseek import Collection, SearchOptions
from reelseek.benchmarks.processes import reelseek, scratch_folder, seconds_of
from reelseek.core.arrays import Array
from reelseek.evaluate.retrieval import evaluate_captions
from reelseek.extract.sampling import Framing
from reelseek.fusion.captions import read_captions
from reelseek.store.feature import Identity
from reelseek.store.shard import Entry, Video
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter

# Videos and captions a video, for train, val and test.
_SIZES = {"msrvtt": ((9000, 20), (497, 20), (2990, 20)), "tgif": ((78_799, 1), (10_705, 1), (11_351, 3))}
_SIZES["tgif-quarter"] = tuple((videos // 4, captions) for videos, captions in _SIZES["tgif"])  # type: ignore[assignment]
_VOCABULARY, _WORDS_A_CAPTION, _FRAMES = 8000, 7, 15
_ENCODER = f"python:{__name__}:RandomText"


class RandomText:
    """Stands in for CLIP's text tower, whose vectors are computed once and so are no part of an epoch."""

    framing = Framing(8, 8)

    def encode(self, pixels: Array) -> Array:
        return np.ones((len(pixels), 512))

    def encode_text(self, texts: Sequence[str]) -> Array:
        return np.array(
            [np.random.default_rng(zlib.crc32(text.encode())).standard_normal(512, np.float32) for text in texts]
        )


def synthesise(folder: Path, size: str) -> Path:
    """A store with features as wide as CLIP, ResNeXt and X-CLIP, and the path of its captions."""
    random, store, lines, ids = (
        np.random.default_rng(0),
        Store(folder / "store", create=True),
        ["video_id,caption,split"],
        [],
    )
    popularity = 1 / np.arange(20, _VOCABULARY + 20)
    for split, (videos, captions) in zip(("train", "val", "test"), _SIZES[size], strict=True):
        ids += [f"{split}{number}" for number in range(videos)]
        words = random.choice(_VOCABULARY, (videos * captions, _WORDS_A_CAPTION), p=popularity / popularity.sum())
        lines += [
            f"{split}{n // captions},{' '.join(f'w{w}' for w in row)},{split}" for n, row in enumerate(words.tolist())
        ]
    aligned = Identity(512, _ENCODER, text_aligned=True)
    for name, identity, rows in (
        ("aligned", aligned, _FRAMES),
        ("wide", Identity(2048), 0),
        ("motion", Identity(512), 0),
    ):
        store.define(name, identity)
        with ShardWriter(store.feature(name)) as writer:
            for video_id in ids:
                vectors = random.standard_normal((rows + 1, identity.dim), np.float32).astype(np.float16)
                writer.add(
                    Entry(
                        Video(video_id),
                        duration_seconds=rows,
                        frames=vectors[1:],
                        seconds=np.arange(rows),
                        pooled=vectors[0],
                    )
                )
    (folder / "captions.csv").write_text("\n".join(lines))
    return folder / "captions.csv"


def training(size: str = "msrvtt", head: str = "laff", epochs: int = 1, device: str = "auto") -> dict[str, Any]:
    """Epoch time, peak memory and ranking time. SIZE is msrvtt, tgif or tgif-quarter."""
    # The stand-in encoder is trusted in a configuration of its own, which leaves the user's as it is.
    with scratch_folder() as scratch, mock.patch.dict(os.environ, REELSEEK_CONFIG=str(scratch / "config")):
        captions = synthesise(scratch, size)
        Collection(scratch / "store").trust(_ENCODER)
        where = "--captions", captions, "--store", scratch / "store", "--device", device
        trained = reelseek("train", *where, "--head", head, "--name", "m", "--epochs", epochs)
        store, listed = Store(scratch / "store"), read_captions(captions)
        searcher = Collection(store.root, device=device).searcher
        texts = [caption.text for caption in listed if caption.split == "test"]
        searcher.text_sides.of_feature(store.feature("aligned")).encode(texts, keep=True)
        ranking = seconds_of(lambda: evaluate_captions(searcher, listed, SearchOptions(model="m")))
    train, _, test = _SIZES[size]
    return {
        "training_captions": train[0] * train[1],
        "seconds_per_epoch": trained.json["seconds_per_epoch"],
        "training_peak_mb": trained.peak_mb,
        "ranked": f"{test[0] * test[1]:,} queries against {test[0]:,} videos",
        "ranking_seconds": ranking,
    }


COMMANDS = (training,)
