"""``clip-ft``: both towers of an open_clip model, fine-tuned on captioned videos, to be used as an encoder."""

from collections.abc import Callable, Sequence
from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from reelseek.core.arrays import Array, groups_of, slices
from reelseek.core.errors import ReelseekError
from reelseek.core.hardware import Hardware
from reelseek.core.metrics import mean_reciprocal_rank
from reelseek.extract.encoders.loading import load_pretrained
from reelseek.extract.encoders.pretrained import Pretrained
from reelseek.extract.encoders.spec import TUNED_WEIGHTS, Spec
from reelseek.extract.frame_cache import FrameCache
from reelseek.fusion.captions import Caption, CaptionSet
from reelseek.fusion.losses import contrastive, hardest_negative
from reelseek.fusion.objectives import CAPTIONS_A_VIDEO, grouped_batches
from reelseek.fusion.training import covering_features, training_sets
from reelseek.store.store import Store
from reelseek.train.loop import Objective, fit, mixed_precision, training_device
from reelseek.train.options import TrainOptions
from reelseek.train.slot import ModelSlot, TrainReport

FRAMES_A_VIDEO = 8
_FRAMES_A_STEP = 4
_PROBE_TEXTS = ("rain", "a dog catches a frisbee")


def _text_side(pretrained: Pretrained, device: torch.device) -> Callable[[Sequence[str]], Tensor]:
    """Texts to vectors. Where the tower allows it they are not padded, which saves six sevenths of a caption's cost."""
    tokenize, embed = pretrained.tokenize, pretrained.embed_text
    assert tokenize and embed and pretrained.portable_text

    def padded(texts: Sequence[str]) -> Tensor:
        return embed(tokenize(texts).to(device))

    def unpadded(texts: Sequence[str]) -> Tensor:
        tokens = tokenize(texts)
        groups = list(groups_of(tokens.argmax(1).numpy() + 1))  # The mark that ends a text is the highest token.
        vectors = torch.cat([portable.embed(tokens[members, :length].to(device)) for length, members in groups])
        return vectors[np.argsort(np.concatenate([members for _, members in groups]))]

    try:
        portable = pretrained.portable_text()
        with torch.no_grad():
            agrees = torch.allclose(unpadded(_PROBE_TEXTS), padded(_PROBE_TEXTS), atol=1e-3)
    except AttributeError:
        agrees = False
    return unpadded if agrees else padded


class _FineTuning(Objective):
    """A video is the mean of its frames' unit vectors. The paper's recipe uses LAFF's loss in one space.

    Pictures are most of the cost, so the default recipe draws half of a video's frames, once for all its captions.
    """

    clip_norm = 2.0

    def __init__(
        self,
        pretrained: Pretrained,
        sets: Sequence[CaptionSet],
        frames: Sequence[FrameCache],
        options: TrainOptions,
        hardware: Hardware,
    ) -> None:
        super().__init__()
        self._device, self._hardware = training_device(hardware), hardware
        self._paper = options.recipe == "paper"
        self.model = pretrained.module.to(self._device).requires_grad_(True)
        self._pretrained = pretrained
        (self._train, self._val), (self._train_frames, self._val_frames) = sets, frames
        self._embed_texts = _text_side(pretrained, self._device)
        self._logit_scale = float(pretrained.module.state_dict()["logit_scale"].exp())
        self._batch_size = options.batch_size or (64 if self._device.type == "cuda" else 16)
        rate = options.learning_rate or 1e-6
        if self._paper:
            self.optimizer = torch.optim.RMSprop(self.parameters(), rate)
        else:
            self.optimizer = torch.optim.AdamW(self.parameters(), rate, fused=True)

    def _videos(self, cached: FrameCache, videos: Array) -> Tensor:
        pixels = torch.from_numpy(np.stack([cached[video] for video in videos.tolist()])).to(self._device)
        if self.training and not self._paper:
            pixels = pixels[:, torch.randperm(FRAMES_A_VIDEO)[:_FRAMES_A_STEP]]
        frames = functional.normalize(self._pretrained.embed(self._pretrained.normalise(pixels.flatten(0, 1))).float())
        return functional.normalize(frames.unflatten(0, pixels.shape[:2]).mean(1))

    def _texts(self, texts: Sequence[str]) -> Tensor:
        return functional.normalize(self._embed_texts(texts).float())

    def batches(self, random: np.random.Generator) -> Sequence[Array]:
        captions_a_video = 1 if self._paper else CAPTIONS_A_VIDEO
        return grouped_batches(self._train.video_of, self._batch_size, captions_a_video, random)

    def forward(self, captions: Array) -> Tensor:
        train = self._train
        videos, places = np.unique(train.video_of[captions], return_inverse=True)
        texts, vectors = (
            self._texts([train.texts[number] for number in captions]),
            self._videos(self._train_frames, videos),
        )
        video_of = torch.from_numpy(places).to(self._device)
        if self._paper:
            return hardest_negative(texts[:, None], vectors[video_of, None], video_of)
        with torch.autocast(self._device.type, enabled=False):
            return contrastive(self._logit_scale * texts @ vectors.T, video_of)

    def validate(self, epoch: int) -> float:
        val = self._val
        with mixed_precision(self._hardware):
            texts = torch.cat([self._texts(val.texts[part]) for part in slices(len(val.texts), 128)])
            parts = slices(len(val.ids), self._batch_size)
            videos = torch.cat([self._videos(self._val_frames, np.arange(part.start, part.stop)) for part in parts])
        return mean_reciprocal_rank((texts @ videos.T).float().cpu().numpy(), val.video_of)


def finetune_clip(
    store: Store, captions: Sequence[Caption], name: str, options: TrainOptions, hardware: Hardware, *, overwrite: bool
) -> TrainReport:
    """Start from the encoder of the first open_clip feature, and read the files that it was extracted from."""
    features = covering_features(store, [c.video for c in captions if c.split != "test"], options.features)
    feature = next((each for each in features if each.identity.encoder.startswith("open_clip:")), None)
    if feature is None:
        raise ReelseekError("clip-ft starts from an open_clip feature. Extract the videos with --features clip first.")
    sets = training_sets(captions, [feature])
    data = asdict(feature.identity), [each.to_json() for each in sets]
    slot = ModelSlot(store, name, "clip-ft", options, data, overwrite=overwrite)
    if slot.finished:
        return slot.finished
    if name in store.feature_names():
        raise ReelseekError(
            f"The store has a feature named '{name}', which new weights would not match. Choose another name."
        )
    spec = Spec.parse(feature.identity.encoder)
    pretrained = load_pretrained(spec.located(store.root))
    folder = slot.frames_folder
    frames = [FrameCache(folder, feature, feature.find(each.keys), pretrained.framing, FRAMES_A_VIDEO) for each in sets]
    objective = _FineTuning(pretrained, sets, frames, options, hardware)
    history = fit(objective, hardware, slot.checkpoint, epochs=options.epochs or 5, patience=2, seed=options.seed)
    details = {
        "encoder": str(Spec(spec.library, spec.model)),
        "seen": sets[0].ids + sets[1].ids,
    }
    return slot.save("encoder", details, pretrained.module.state_dict(), history, TUNED_WEIGHTS)
