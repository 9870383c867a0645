"""What a trained network makes of videos. This is the one way from verifying to torch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from reelseek.core.arrays import Array, slices
from reelseek.core.errors import ReelseekError
from reelseek.core.hardware import Hardware
from reelseek.extract.frame_cache import FrameCache, read_evenly
from reelseek.extract.sampling import Framing
from reelseek.store.shard import Entry
from reelseek.store.store import Store
from reelseek.train.loop import mixed_precision
from reelseek.train.slot import read_weights
from reelseek.verify import alignment
from reelseek.verify.clips import CACHED_PICTURES, TEST_OFFSETS, as_clip
from reelseek.verify.doubts import require_frames
from reelseek.verify.encoded import Encoded, clip_rows
from reelseek.verify.networks import Network, NetworkConfig


def load_network(store: Store, name: str, record: Mapping[str, Any], hardware: Hardware) -> Network:
    network = Network(NetworkConfig(**record["network"]))
    network.load_state_dict(read_weights(store, name, record))
    return network.to(hardware.torch_device).eval()


def picture_framing(config: NetworkConfig) -> Framing:
    height, width = config.size
    return Framing(height, width, (height, width), "bilinear")


@torch.no_grad()
def encode_with(
    network: Network, entries: Sequence[Entry], hardware: Hardware, pictures: FrameCache | None = None
) -> list[Encoded]:
    """``pictures`` spares an end-to-end network from decoding the files."""
    if not network.config.backbone:
        return [video for part in slices(len(entries), 64) for video in _from_features(network, entries[part])]
    return [
        _from_pictures(network, entry, pictures[number] if pictures else _pictures_of(entry, network.config), hardware)
        for number, entry in enumerate(entries)
    ]


def _from_features(network: Network, entries: Sequence[Entry]) -> list[Encoded]:
    for entry in entries:
        require_frames(entry)
    clips = np.array([e.frames[clip_rows(len(e.frames), offset)] for e in entries for offset in TEST_OFFSETS])
    embeddings, _ = network(as_clip(clips, network.device))
    encoded = []
    for entry, embedding in zip(entries, embeddings.unflatten(0, (len(entries), -1)).mean(1), strict=True):
        rows = alignment.distinct_rows(entry)
        adapted = replace(rows, vectors=network.adapt(as_clip(rows.vectors, network.device)).float().cpu().numpy())
        encoded.append(Encoded(alignment.sequenced(adapted), embedding.float().cpu().numpy()))
    return encoded


def _pictures_of(entry: Entry, config: NetworkConfig) -> Array:
    if not entry.video.path:
        raise ReelseekError(f"This model reads video files, but '{entry.video.id}' was imported without one.")
    return read_evenly(entry.video.path, picture_framing(config), CACHED_PICTURES)


def _from_pictures(network: Network, entry: Entry, pictures: Array, hardware: Hardware) -> Encoded:
    clips = [as_clip(pictures[clip_rows(len(pictures), offset)], network.device) for offset in TEST_OFFSETS]
    with mixed_precision(hardware):
        embeddings, frames = network(torch.stack(clips))
    rows = frames.float().transpose(0, 1).flatten(0, 1).cpu().numpy()
    edges = np.linspace(0, entry.duration_seconds, len(rows) + 1)
    sequence = alignment.sequenced(alignment.Rows(rows, edges[:-1], edges[1:]))
    return Encoded(sequence, embeddings.float().mean(0).cpu().numpy())
