"""A head: a video side and a text side that share nothing but their spaces."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from torch import nn

from reelseek.fusion.heads.inputs import InputShape
from reelseek.fusion.heads.sides import Concatenation, Gated, Laff, SelfAttention, Side, SideShape, SpaceEach


@dataclass(frozen=True)
class HeadConfig:
    kind: str
    video: list[InputShape]
    text: list[InputShape]
    spaces: int = 8
    width: int = 512
    dropout: float = 0.2
    normalise: bool = False
    batch_norm: bool = False
    lead_weight: float | None = None

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "HeadConfig":
        return cls(**{**fields, **{side: [InputShape(**each) for each in fields[side]] for side in ("video", "text")}})


class HeadNetwork(nn.Module):
    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        self.config = config
        self.video, self.text = _sides(config)
        self.dim = self.video.shape.spaces * self.video.shape.width


def _sides(config: HeadConfig) -> tuple[Side, Side]:
    def shapes(spaces: int, width: int) -> tuple[SideShape, SideShape]:
        video = SideShape(config.video, spaces, width, config.dropout, config.normalise, config.batch_norm)
        return video, replace(video, inputs=config.text)

    total, videos, texts = config.spaces * config.width, len(config.video), len(config.text)
    if config.kind in ("laff", "laff-ml", "attention-free"):
        first, second = shapes(config.spaces, config.width)
        attend = config.kind != "attention-free"
        return Laff(first, attend=attend), Laff(second, attend=attend)
    if config.kind == "mhsa":
        # The paper's comparison is 2,048 wide; the attention's weights grow with the square of that.
        first, second = shapes(config.spaces // 2, config.width)
        return SelfAttention(first), SelfAttention(second)
    if config.kind == "w2vv":
        first, second = shapes(1, total)
        return Concatenation(first), Concatenation(second)
    if config.kind == "sea":
        first, second = shapes(texts, total // texts)
        return Concatenation(first), SpaceEach(second)
    if config.kind == "je":
        first, second = shapes(videos, total // videos)
        lead = config.lead_weight if videos > 1 else None
        weights = [lead, *[(1 - lead) / (videos - 1)] * (videos - 1)] if lead else None
        return SpaceEach(first, weights), Concatenation(second)
    first, second = shapes(videos, config.width // 4 * 4)
    return SpaceEach(first, layers=2), Gated(second)
