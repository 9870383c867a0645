"""The two recipes for a retrieval head: the authors', and the default."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reelseek.core.arrays import Array, groups_of, slices
from reelseek.fusion.captions import CaptionSet
from reelseek.fusion.losses import contrastive, hardest_negative
from reelseek.fusion.start import reciprocal_ranks
from reelseek.fusion.trained_head import TrainedHead, moved, take
from reelseek.search.scorer import Scorer
from reelseek.store.segments import whole
from reelseek.train.loop import Epoch, Objective
from reelseek.train.options import TrainOptions

BLENDS = (0.3, 0.7)
CAPTIONS_A_VIDEO = 20
_STANDARD_ERRORS = 1.5


def is_clear_gain(gains_by_video: Array) -> bool:
    return bool(gains_by_video.mean() > _STANDARD_ERRORS * gains_by_video.std(ddof=1) / len(gains_by_video) ** 0.5)


class RetrievalObjective(Objective):
    """Holds all training features on the device. Validates through the scorer that search will use."""

    epochs: int
    patience: int
    blend: Tensor

    def __init__(self, scorer: Scorer, train: CaptionSet, val: CaptionSet) -> None:
        super().__init__()
        head = scorer.head
        assert isinstance(head, TrainedHead)
        self.head, self._scorer, self._val, self._video_of = head.network, scorer, val, train.video_of
        self.register_buffer("blend", torch.zeros((), device=head.device))
        self._texts = moved(head.reader.read(head.text_inputs, train.texts, keep=True), head.device)
        self._videos = moved(head.video_inputs(scorer.features, whole(train.keys)), head.device)

    def _embed(self, captions: Array, videos: Array) -> tuple[Tensor, Tensor]:
        device = self.blend.device
        texts = self.head.text(take(self._texts, torch.from_numpy(captions).to(device)))
        return texts, self.head.video(take(self._videos, torch.from_numpy(videos).to(device)))

    def scorer(self) -> Scorer:
        return self._blended(round(float(self.blend), 3))

    def _blended(self, blend: float) -> Scorer:
        return replace(self._scorer, tuning=replace(self._scorer.tuning, blend=blend))

    @cached_property
    def _at_start(self) -> Array:
        start = replace(self._scorer, head=None)
        return reciprocal_ranks(start, start.encode(self._val.texts, keep=True), self._val)

    def validate(self, epoch: int) -> float:
        """Mean reciprocal rank at the head's best share of the score. At the start, it has none."""
        if self._scorer.shares and not epoch:
            return float(self._at_start.mean())
        queries, found = self._scorer.encode(self._val.texts, keep=True), {}
        bank = self.scorer().bank_vectors if self._scorer.tuning.bias_weight else None
        for blend in BLENDS if self._scorer.shares else (1.0,):
            scorer = replace(self._blended(blend), known_bank_vectors=bank)
            found[blend] = float(reciprocal_ranks(scorer, queries, self._val).mean())
        self.blend.fill_(max(found, key=lambda blend: found[blend]))
        return max(found.values())

    def drop_unless_clearly_better(self) -> None:
        """Go back to the start if chance could explain the gain: of many epochs and blends, one always has some."""
        scorer = self.scorer()
        if scorer.shares and scorer.tuning.blend:
            found = reciprocal_ranks(scorer, scorer.encode(self._val.texts, keep=True), self._val)
            if not is_clear_gain(np.bincount(self._val.video_of, found - self._at_start)):
                self.blend.zero_()

    def _trainable(self) -> list[Tensor]:
        return [parameter for parameter in self.head.parameters() if parameter.requires_grad]


class PaperRecipe(RetrievalObjective):
    """Hu et al. (2022): the hardest negative in each space, on batches of 64 pairs, under RMSprop."""

    clip_norm = 2.0

    def __init__(self, scorer: Scorer, train: CaptionSet, val: CaptionSet, options: TrainOptions) -> None:
        super().__init__(scorer, train, val)
        self.epochs, self.patience, self._batch_size = options.epochs or 80, 10, options.batch_size or 64
        self.optimizer = torch.optim.RMSprop(self._trainable(), options.learning_rate or 1e-4, foreach=True)

    def batches(self, random: np.random.Generator) -> Sequence[Array]:
        order = random.permutation(len(self._video_of))
        # One pair alone has no negative, and no batch statistics.
        return [order[part] for part in slices(len(order), self._batch_size) if part.stop - part.start > 1]

    def forward(self, captions: Array) -> Tensor:
        owners = self._video_of[captions]
        texts, videos = self._embed(captions, owners)
        return hardest_negative(texts, videos, torch.from_numpy(owners).to(self.blend.device))

    def rate_factor(self, history: Sequence[Epoch], progress: float) -> float:
        """Times 0.99 each epoch, and halved on every third epoch running without a better score."""
        factor, best, stalled = 1.0, 0.0, 0
        for epoch in history[1:]:
            best, stalled = (epoch.validation, 0) if epoch.validation > best * (1 + 1e-4) else (best, stalled + 1)
            factor *= 0.99 * (0.5 if stalled and stalled % 3 == 0 else 1)
        return factor


class DefaultRecipe(RetrievalObjective):
    """InfoNCE, with each video embedded once for several of its captions. Epoch 0 is the start, without the head."""

    TEMPERATURE = 0.035

    def __init__(self, scorer: Scorer, train: CaptionSet, val: CaptionSet, options: TrainOptions) -> None:
        super().__init__(scorer, train, val)
        self.epochs, self.patience, self._batch_size = options.epochs or 10, 3, options.batch_size or 64
        self.optimizer = torch.optim.AdamW(self._trainable(), options.learning_rate or 4e-4, fused=True)

    def batches(self, random: np.random.Generator) -> Sequence[Array]:
        return grouped_batches(self._video_of, self._batch_size, CAPTIONS_A_VIDEO, random)

    def forward(self, captions: Any) -> Tensor:
        videos, video_of = np.unique(self._video_of[captions], return_inverse=True)
        texts, vectors = self._embed(captions, videos)
        scores = (texts.flatten(1) @ vectors.flatten(1).T).float() / (texts.shape[1] * self.TEMPERATURE)
        return contrastive(scores, torch.from_numpy(video_of).to(scores.device))


def grouped_batches(
    video_of: Array, videos_a_batch: int, captions_a_video: int, random: np.random.Generator
) -> list[Array]:
    """Every caption once, in batches of about so many videos with up to so many captions each."""
    rounds: dict[int, list[Array]] = {}
    for _, captions in groups_of(video_of):
        shuffled = random.permutation(captions)
        for number, part in enumerate(slices(len(shuffled), captions_a_video)):
            rounds.setdefault(number, []).append(shuffled[part])
    groups = [each[number] for each in rounds.values() for number in random.permutation(len(each))]
    parts = np.array_split(np.arange(len(groups)), max(round(len(groups) / videos_a_batch), 1))
    batches = [np.concatenate([groups[number] for number in part]) for part in parts]
    return [batch for batch in batches if len(set(video_of[batch].tolist())) > 1]
