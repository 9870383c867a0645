"""A head together with what it needs to read videos and texts."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch

from reelseek.core.arrays import Array, slices
from reelseek.fusion.heads.head import HeadConfig, HeadNetwork
from reelseek.fusion.heads.sides import Side
from reelseek.fusion.text_inputs import TextInput, TextReader
from reelseek.search.adapter import Adapter
from reelseek.search.scorer import Scorer, Tuning
from reelseek.search.text_vectors import TextSides
from reelseek.store.feature import Feature
from reelseek.store.models import read_record
from reelseek.store.segments import padded_frames, pooled, words
from reelseek.train.slot import read_weights

ROWS_A_BATCH = 1024
_ADAPTER = "adapter."


def take(inputs: list[Any], rows: Any) -> list[Any]:
    """Some rows of every input, be it a tensor or frames with their mask."""
    return [tuple(part[rows] for part in each) if isinstance(each, tuple) else each[rows] for each in inputs]


def moved(inputs: list[Any], device: torch.device) -> list[Any]:
    return [tuple(part.to(device) for part in each) if isinstance(each, tuple) else each.to(device) for each in inputs]


@dataclass(frozen=True)
class TrainedHead:
    """A search scorer's ``Head``."""

    network: HeadNetwork
    text_inputs: list[TextInput]
    reader: TextReader
    version: str = ""

    @property
    def dim(self) -> int:
        return self.network.dim

    @property
    def feature_names(self) -> list[str]:
        return [each.name for each in self.network.config.video]

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def to_json(self) -> dict[str, Any]:
        return {"head": asdict(self.network.config), "text_inputs": [asdict(each) for each in self.text_inputs]}

    def video_inputs(self, features: Mapping[str, Feature], segments: Array) -> list[Any]:
        inputs: list[Any] = []
        for each in self.network.config.video:
            if each.kind == "frames":
                frames, real = padded_frames(features[each.name], segments)
                inputs.append((torch.from_numpy(frames), torch.from_numpy(real)))
            elif features[each.name].identity.is_text:
                inputs.append(self.reader.read_timed_text(self.text_inputs, words(features[each.name], segments)))
            else:
                inputs.append(torch.from_numpy(pooled(features[each.name], segments)))
        return inputs

    def embed_videos(self, features: Mapping[str, Feature], segments: Array) -> Array:
        batches = (self.video_inputs(features, segments[part]) for part in slices(len(segments), ROWS_A_BATCH))
        return np.concatenate([self._embed(self.network.video, inputs) for inputs in batches])

    def embed_texts(self, texts: Sequence[str], *, keep: bool) -> Array:
        inputs = self.reader.read(self.text_inputs, texts, keep=keep)
        batches = (take(inputs, part) for part in slices(len(texts), ROWS_A_BATCH))
        return np.concatenate([self._embed(self.network.text, batch) for batch in batches])

    @torch.no_grad()
    def _embed(self, side: Side, inputs: list[Any]) -> Array:
        """The spaces joined, scaled so that an inner product is their mean cosine."""
        return side(moved(inputs, self.device)).flatten(1).cpu().numpy() / side.shape.spaces**0.5


def scorer_with(
    head: TrainedHead,
    name: str,
    text_sides: TextSides,
    shares: Mapping[str, float],
    tuning: Tuning,
    bank: Sequence[str],
    adapter: Adapter | None,
) -> Scorer:
    store = text_sides.store
    features = {feature: store.feature(feature) for feature in [*shares, *head.feature_names]}
    return Scorer(f"model-{name}", store, features, text_sides, shares, tuning, bank, head, adapter=adapter)


def weights_of(network: HeadNetwork, adapter: Adapter | None) -> dict[str, torch.Tensor]:
    """What a model's weights file holds."""
    arrays = vars(adapter) if adapter else {}
    return network.state_dict() | {_ADAPTER + name: torch.from_numpy(array) for name, array in arrays.items()}


def model_scorer(text_sides: TextSides, name: str, bank: Sequence[str] | None) -> Scorer:
    """A saved model's scorer. Without ``bank``, the one that it was validated with serves."""
    record = read_record(text_sides.store, name, "retrieval")
    network = HeadNetwork(HeadConfig.from_json(record["head"]))
    weights = read_weights(text_sides.store, name, record)
    arrays = {key.removeprefix(_ADAPTER): weights.pop(key).numpy() for key in list(weights) if key.startswith(_ADAPTER)}
    network.load_state_dict(weights)
    network.to(text_sides.hardware.torch_device).eval()
    inputs = [TextInput(**each) for each in record["text_inputs"]]
    head = TrainedHead(network, inputs, TextReader(text_sides), str(record["checksum"]))
    tuning, adapter = Tuning(**record["tuning"]), Adapter(**arrays) if arrays else None
    return scorer_with(head, name, text_sides, record["aligned"], tuning, bank or record["bank"], adapter)
