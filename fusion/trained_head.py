"""A head together with what it needs to read videos and texts."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from reelseek.core.arrays import Array, slices
from reelseek.fusion.heads.head import Head, HeadConfig
from reelseek.fusion.heads.sides import Side
from reelseek.fusion.text_inputs import TextInput
from reelseek.store.feature import Feature
from reelseek.store.segments import padded_frames, pooled

ROWS_A_BATCH = 1024


def take(inputs: list[Any], rows: Any) -> list[Any]:
    """Some rows of every input, be it a tensor or frames with their mask."""
    return [tuple(part[rows] for part in each) if isinstance(each, tuple) else each[rows] for each in inputs]


def moved(inputs: list[Any], device: torch.device) -> list[Any]:
    return [tuple(part.to(device) for part in each) if isinstance(each, tuple) else each.to(device) for each in inputs]


@dataclass(frozen=True)
class TrainedHead:
    head: Head
    text_inputs: list[TextInput]

    @property
    def device(self) -> torch.device:
        return next(self.head.parameters()).device

    def to_json(self) -> dict[str, Any]:
        return {"head": asdict(self.head.config), "text_inputs": [asdict(each) for each in self.text_inputs]}

    @classmethod
    def restore(cls, record: Mapping[str, Any], weights: Mapping[str, Tensor], device: torch.device) -> "TrainedHead":
        head = Head(HeadConfig.from_json(record["head"]))
        head.load_state_dict(weights)
        return cls(head.to(device).eval(), [TextInput(**each) for each in record["text_inputs"]])

    def video_inputs(self, features: Mapping[str, Feature], segments: Array) -> list[Any]:
        return [
            (padded_frames if each.kind == "frames" else pooled)(features[each.name], segments)
            for each in self.head.config.video
        ]

    def embed_videos(self, features: Mapping[str, Feature], segments: Array) -> Tensor:
        batches = (self.video_inputs(features, segments[part]) for part in slices(len(segments), ROWS_A_BATCH))
        return torch.cat([self._embed(self.head.video, inputs) for inputs in batches])

    def embed_texts(self, read: Mapping[str, Tensor]) -> Tensor:
        inputs = [read[each.name] for each in self.text_inputs]
        return torch.cat(
            [self._embed(self.head.text, take(inputs, part)) for part in slices(len(inputs[0]), ROWS_A_BATCH)]
        )

    @torch.no_grad()
    def _embed(self, side: Side, inputs: list[Any]) -> Tensor:
        """The spaces joined, scaled so that an inner product is their mean cosine."""
        return side(moved(inputs, self.device)).flatten(1).cpu() / side.shape.spaces**0.5
