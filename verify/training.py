"""Training CAT and its baselines, on stored frame features or end to end from the videos."""

import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from reelseek.core.arrays import Array, groups_of, slices
from reelseek.core.errors import ReelseekError
from reelseek.core.hardware import Hardware
from reelseek.core.metrics import auc, best_threshold
from reelseek.extract.frame_cache import FrameCache
from reelseek.store.feature import Feature
from reelseek.store.store import Store
from reelseek.train.loop import Objective, fit, training_device
from reelseek.train.options import TrainOptions
from reelseek.train.slot import ModelSlot, TrainReport
from reelseek.verify import alignment
from reelseek.verify.alignment_gradients import batch_distances
from reelseek.verify.clips import CACHED_PICTURES, as_clip, augment
from reelseek.verify.encoded import SEGMENTS, clip_rows
from reelseek.verify.networks import Network, NetworkConfig, sequence_alignment_loss
from reelseek.verify.procedures import Labelled, Pair, Procedures, make_pairs, stored_name, task_of
from reelseek.verify.recordings import frame_feature
from reelseek.verify.trained import encode_with, picture_framing
from reelseek.verify.verdict import Threshold
from reelseek.verify.verifier import Verifier

_PAIRS_AN_EPOCH = 1600
_MOST_ALIGNED_ROWS = 256
_BLENDS = (0.0, 0.05, 0.2, 1.0)
_RANKING_TEMPERATURE = 0.03
_RANKING_WEIGHT = 10.0


class _Split:
    """A split's videos, each read once, with its pairs as places among them."""

    def __init__(self, feature: Feature, pairs: Sequence[Pair]) -> None:
        self.videos: list[Labelled] = list(dict.fromkeys(video for pair in pairs for video in pair))
        self.positions = feature.locate([stored_name(video, feature.names) for video in self.videos])
        self.entries = [feature.entry(position) for position in self.positions.tolist()]
        place = {video: number for number, video in enumerate(self.videos)}
        self.pairs = [(place[pair.first], place[pair.second]) for pair in pairs]
        self.same = np.array([pair.same for pair in pairs])
        self.pictures: FrameCache | None = None

    @cached_property
    def distinct(self) -> list[Array]:
        """Each video's distinct rows, thinned for training."""
        videos = (alignment.distinct_rows(entry).vectors for entry in self.entries)
        return [rows[:: len(rows) // _MOST_ALIGNED_ROWS + 1].astype(np.float16) for rows in videos]


class _Verification(Objective):
    """SVIP's loss on matching pairs. The default recipe also trains the frames for the alignment distance."""

    blend: Tensor
    threshold: Tensor

    def __init__(self, verifier: Verifier, train: _Split, val: _Split, options: TrainOptions) -> None:
        super().__init__()
        assert verifier.network is not None
        self.network, self._verifier, self._train, self._val = verifier.network, verifier, train, val
        config, device = self.network.config, self.network.device
        self._aligns = config.kind == "cat" and "alignment" not in options.without
        self._sharpens = options.recipe == "default"
        self._batch_size = options.batch_size or 16
        _, self._classes = np.unique([video.label for video in train.videos], return_inverse=True)
        _, self._tasks = np.unique([task_of(video.label) for video in train.videos], return_inverse=True)
        self._of_task = dict(groups_of(self._tasks))
        self.register_buffer("blend", torch.ones((), device=device))
        self.register_buffer("threshold", torch.zeros((), dtype=torch.float64, device=device))
        # Stored features are good already, and at a higher rate the adapter learns the training videos by heart.
        rate = options.learning_rate or (2e-5 if self._sharpens and not config.backbone else 1e-4)
        kind = torch.optim.AdamW if self._sharpens else torch.optim.Adam
        self.optimizer = kind(self.parameters(), rate, weight_decay=0.01, fused=True)

    def _rival(self, video: int, random: np.random.Generator) -> int:
        """A video of another procedure, for the same task if that has one."""
        label, siblings = self._classes[video], self._of_task[self._tasks[video]]
        rivals = siblings[self._classes[siblings] != label]
        return int(random.choice(rivals if len(rivals) else np.flatnonzero(self._classes != label)))

    def batches(self, random: np.random.Generator) -> Sequence[Array]:
        """Rows of a video, one of the same procedure, and one of another procedure for the same task."""
        drawn = random.permutation(self._train.pairs)[:_PAIRS_AN_EPOCH]
        drawn = random.permuted(drawn, axis=1)
        triples = np.c_[drawn, [self._rival(video, random) for video in drawn[:, 0].tolist()]]
        return [triples[part] for part in slices(len(triples), self._batch_size)]

    def _clip(self, video: int) -> Tensor:
        pictures = self._train.pictures
        rows = pictures[video] if pictures else self._train.entries[video].frames
        clip = as_clip(rows[clip_rows(len(rows), torch.rand(SEGMENTS).numpy())], self.network.device)
        return augment(clip) if pictures else clip

    def forward(self, triples: Array) -> Tensor:
        matching = triples[:, :2].T.ravel()
        embeddings, frames = self.network(torch.stack([self._clip(video) for video in matching.tolist()]))
        classes = torch.from_numpy(self._classes[matching]).to(embeddings.device)
        loss = 2 * functional.cross_entropy(self.network.classifier(embeddings), classes)
        if self._aligns:
            firsts, seconds = frames.chunk(2)
            loss = loss + sequence_alignment_loss(firsts, seconds)
        return loss + self._ranking_loss(triples) if self._sharpens and not self._train.pictures else loss

    def _ranking_loss(self, triples: Array) -> Tensor:
        """Every matching pair should align more closely than every differing one."""
        rows = [self._train.distinct[video] for video in triples.T.ravel().tolist()]
        adapted = self.network.adapt(as_clip(np.concatenate(rows), self.network.device))
        with torch.autocast(adapted.device.type, enabled=False):
            videos = adapted.split([len(each) for each in rows])
            near, far = batch_distances(videos[: len(triples)] * 2, videos[len(triples) :]).chunk(2)
        return _RANKING_WEIGHT * functional.softplus((near[:, None] - far) / _RANKING_TEMPERATURE).mean()

    def validate(self, epoch: int) -> float:
        val = self._val
        videos = encode_with(self.network, val.entries, self._verifier.hardware, val.pictures)
        aligned = embedded = self._verifier.distances(videos, val.pairs)
        if self._sharpens:
            aligned = np.array([alignment.align(videos[a].sequence, videos[b].sequence).distance for a, b in val.pairs])
        mixes = {blend: blend * embedded + (1 - blend) * aligned for blend in (_BLENDS if self._sharpens else (1.0,))}
        blend = max(mixes, key=lambda blend: auc(mixes[blend], val.same))
        self.blend.fill_(blend)
        self.threshold.fill_(best_threshold(mixes[blend], val.same))
        return auc(mixes[blend], val.same)


def _configure(kind: str, classes: int, feature: Feature, options: TrainOptions) -> NetworkConfig:
    config = NetworkConfig(kind, classes, encoder="encoder" not in options.without)
    if options.without and kind != "cat":
        raise ReelseekError("--without leaves out parts of CAT, so it needs --head cat.")
    if options.end_to_end or kind == "swin":
        if not (size := re.fullmatch(r"(\d{2,4})x(\d{2,4})", options.size)):
            raise ReelseekError(f"Write --size as HEIGHTxWIDTH, such as 180x320, not '{options.size}'.")
        backbone = options.backbone or ("swin3d_t" if kind == "swin" else "resnet50.a1_in1k")
        return replace(config, backbone=backbone, size=(int(size[1]), int(size[2])))
    config = replace(config, dim=feature.identity.dim)
    return config if options.recipe == "paper" else replace(config, width=256, layers=2, heads=4)


def train_verifier(
    store: Store,
    procedures: Procedures,
    kind: str,
    name: str,
    options: TrainOptions,
    hardware: Hardware,
    *,
    overwrite: bool,
) -> TrainReport:
    if len(options.features) > 1:
        raise ReelseekError("A procedure head reads one feature.")
    feature, procedures = frame_feature(store, next(iter(options.features), None)), procedures.with_validation()
    listed = procedures.pairs.get("train") or make_pairs(procedures.videos.get("train", []))
    matching = [pair for pair in listed if pair.same]
    if (classes := len({pair.first.label for pair in matching})) < 2:
        raise ReelseekError("Training needs at least two procedures with two videos each.")
    config = _configure(kind, classes, feature, options)
    train, val = _Split(feature, matching), _Split(feature, procedures.pairs_in("val"))
    if not config.backbone and not feature.frame_counts(train.positions).all():
        raise ReelseekError(
            f"Feature '{feature.name}' has one vector a video, and verification needs one for each frame."
        )
    features = {} if config.backbone else {feature.name: asdict(feature.identity)}
    data = features, feature.revisions[train.positions].tolist(), matching, procedures.pairs["val"]
    slot = ModelSlot(store, name, kind, options, data, overwrite=overwrite)
    if slot.finished:
        return slot.finished
    for split in (train, val) if config.backbone else ():
        split.pictures = FrameCache(
            slot.frames_folder, feature, split.positions, picture_framing(config), CACHED_PICTURES
        )
    torch.manual_seed(options.seed)
    network = Network(config, pretrained=True).to(training_device(hardware))
    normalise = not (options.recipe == "paper" and procedures.is_coin)
    objective = _Verification(
        Verifier(store, feature, hardware, network=network, blend=1.0, normalise=normalise), train, val, options
    )
    epochs = options.epochs or (60 if options.recipe == "paper" else 8)
    history = fit(
        objective,
        hardware,
        slot.checkpoint,
        epochs=epochs,
        patience=epochs if options.recipe == "paper" else 4,
        seed=options.seed,
    )
    threshold = Threshold(float(objective.threshold), f"the model's {len(val.pairs):,} validation pairs")
    details = {
        "features": features,
        "network": asdict(config),
        "threshold": asdict(threshold),
        "blend": float(objective.blend),
        "normalise": normalise,
        "seen": [e.video.id for e in train.entries + val.entries],
    }
    return slot.save("verification", details, network.state_dict(), history)
