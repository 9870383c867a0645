"""torchvision's video models see clips as their weights were evaluated."""

from dataclasses import replace

import pytest
import torch
from toy import colour_video

from reelseek import Collection, ReelseekError
from reelseek.extract.encoders import torchvision_models


@pytest.mark.parametrize(
    ("name", "frames", "fps"),
    [("r3d_18", 16, 15), ("swin3d_b", 32, 15), ("mvit_v1_b", 16, 7.5), ("mvit_v2_s", 16, 7.5), ("s3d", 128, 15)],
)
def test_clips_follow_the_weights(name, frames, fps):
    assert torchvision_models.clip_sampling(name) == (frames, fps)


class TinyNetwork(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale, self.fc = torch.nn.Parameter(torch.ones(3)), torch.nn.Identity()

    def forward(self, clips):
        return clips.mean((2, 3, 4)) * self.scale


def test_vectors_of_shorter_clips_still_open_and_are_not_added_to(tmp_path, monkeypatch):
    monkeypatch.setattr(torchvision_models.models, "get_model", lambda name, **options: TinyNetwork())
    videos, load = Collection(tmp_path / "store", precision="float32"), torchvision_models.load

    def as_released(spec):
        loaded = load(spec)
        return replace(loaded, framing=replace(loaded.framing, clip_frames=16, clip_seconds=1.067))

    with monkeypatch.context() as patch:
        patch.setattr(torchvision_models, "load", as_released)
        videos.extract(colour_video(tmp_path / "in/a.mp4", "red"), features="s3d")
    colour_video(tmp_path / "in/b.mp4", "blue")
    with pytest.raises(ReelseekError, match=r"'s3d' has framing.*--features s3d2="):
        videos.extract(tmp_path / "in")
    videos.extract(tmp_path / "in", features="s3d2=s3d")
    assert (videos.ids(feature="s3d"), videos.vectors(feature="s3d").shape) == (["a.mp4"], (1, 3))
    framing = videos.store.identity("s3d2").framing
    assert (framing["clip_frames"], framing["clip_seconds"], len(videos.ids(feature="s3d2"))) == (128, 8.533, 2)
