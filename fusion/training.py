"""Training a retrieval head on stored features."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError, abridge
from reelseek.core.hardware import Hardware
from reelseek.fusion.captions import Caption, CaptionSet, check_splits, with_validation
from reelseek.fusion.heads.head import HeadConfig, HeadNetwork
from reelseek.fusion.heads.inputs import InputShape
from reelseek.fusion.objectives import DefaultRecipe, PaperRecipe, RetrievalObjective
from reelseek.fusion.start import Start, best_start, training_bank
from reelseek.fusion.text_inputs import GRU_FIRST_WORD, TextInput, TextReader, parse_text_inputs
from reelseek.fusion.trained_head import TrainedHead, scorer_with, weights_of
from reelseek.search.scorer import PLAIN, Scorer, Tuning
from reelseek.search.text_vectors import TextSides
from reelseek.search.untrained import aligned_features
from reelseek.store.feature import Feature
from reelseek.store.store import Store
from reelseek.train.loop import Epoch, fit, training_device
from reelseek.train.options import TrainOptions
from reelseek.train.slot import ModelSlot, TrainReport

_GRU_WORD_WIDTH = 500


def training_sets(captions: Sequence[Caption], features: Sequence[Feature]) -> tuple[CaptionSet, CaptionSet]:
    """The train and validation captions, matched to stored videos."""
    names = features[0].names
    spellings = {name: (names.candidates(name) or [name])[0] for name in {caption.video for caption in captions}}
    check_splits((spellings[caption.video], caption.split) for caption in captions)
    captions, sets = with_validation(captions), []
    for split in ("train", "val"):
        chosen = [caption for caption in captions if caption.split == split]
        if len({spellings[caption.video] for caption in chosen}) < 2:
            raise ReelseekError(f"Training needs at least two captioned videos in the {split} split.")
        sets.append(CaptionSet.of(chosen, features))
    return sets[0], sets[1]


def covering_features(store: Store, names: Sequence[str], chosen: Sequence[str]) -> list[Feature]:
    """The chosen features or, by default, all that hold every named video. Text-aligned ones come first."""
    if chosen:
        features = sorted(map(store.feature, dict.fromkeys(chosen)), key=lambda feature: feature.identity.is_text)
        if features[0].identity.is_text:
            raise ReelseekError("A head takes timed text beside vectors, as in --features clip,speech.")
        return features
    ordered = [store.feature(name) for name in dict.fromkeys([*aligned_features(store), *store.feature_names()])]
    if not ordered:
        raise ReelseekError(f"The store has no features yet. Run {store.command('extract VIDEOS')}, or import some.")
    return [feature for feature in ordered if all(map(feature.names.candidates, set(names)))] or ordered[:1]


class HeadTrainer:
    """Trains heads on one set of captions and features. They share a start, which depends on no seed."""

    def __init__(self, store: Store, captions: Sequence[Caption], options: TrainOptions, hardware: Hardware) -> None:
        self._options, self._hardware = options, hardware
        self.text_sides = TextSides(store, hardware.each_device()[0])
        self.features = covering_features(store, [c.video for c in captions if c.split != "test"], options.features)
        self.aligned = [feature.name for feature in self.features if feature.identity.text_aligned]
        self.train, self.val = training_sets(captions, self.features)

    @cached_property
    def start(self) -> Start | None:
        """The paper's recipe has none, and nor have features that text cannot search."""
        if self._options.recipe == "paper" or not self.aligned:
            return None
        return best_start(self.text_sides, self.aligned, self.train, self.val)

    def objective(self, kind: str, name: str, seed: int) -> RetrievalObjective:
        """A new head, ready for ``fit``."""
        options, sides, train = self._options, self.text_sides, self.train
        inputs, word_vectors = parse_text_inputs(sides.store, options.text or [*self.aligned, "bow"], train.texts)
        reader, paper = TextReader(sides), options.recipe == "paper"
        config = _configure(kind, self.features, train, inputs, word_vectors, reader, options)
        torch.manual_seed(seed)
        network = HeadNetwork(config)
        _start_word_tables(network, inputs, word_vectors)
        head = TrainedHead(network.to(training_device(self._hardware)), inputs, reader)
        if self.start:
            start = self.start.scorer
            scorer = scorer_with(head, name, sides, start.shares, start.tuning, start.bank, start.adapter)
        else:
            scorer = scorer_with(head, name, sides, {}, PLAIN if paper else Tuning(), training_bank(train), None)
        return (PaperRecipe if paper else DefaultRecipe)(scorer, train, self.val, options)

    def fit(self, kind: str, name: str, seed: int, checkpoint: Path) -> tuple[Scorer, list[Epoch]]:
        """A head at its best epoch, as search would use it. With a blend of 0, it has kept its start."""
        objective = self.objective(kind, name, seed)
        epochs, patience = objective.epochs, objective.patience
        history = fit(objective, self._hardware, checkpoint, epochs=epochs, patience=patience, seed=seed)
        objective.drop_unless_clearly_better()
        return objective.scorer(), history


def train_head(
    store: Store,
    captions: Sequence[Caption],
    kind: str,
    name: str,
    options: TrainOptions,
    hardware: Hardware,
    *,
    overwrite: bool,
) -> TrainReport:
    trainer = HeadTrainer(store, captions, options, hardware)
    features, train, val = trainer.features, trainer.train, trainer.val
    identities = {feature.name: asdict(feature.identity) for feature in features}
    stamps = [int(feature.revisions[np.isin(feature.keys, train.keys)].sum()) for feature in features]
    data = identities, stamps, [train.to_json(), val.to_json()]
    slot = ModelSlot(store, name, kind, options, data, overwrite=overwrite)
    if slot.finished:
        return slot.finished
    scorer, history = trainer.fit(kind, name, options.seed, slot.checkpoint)
    head = scorer.head
    assert isinstance(head, TrainedHead)
    sources = [each.source for each in head.text_inputs if each.kind == "aligned"]
    identities |= {source: asdict(store.identity(source)) for source in sources}
    details = {"features": identities, "aligned": dict(scorer.shares), "bank": scorer.bank}
    details |= {"tuning": asdict(scorer.tuning), "seen": train.ids + val.ids, **head.to_json()}
    unadapted = trainer.start.untrained_validation if trainer.start and scorer.adapter else None
    weights, kept = weights_of(head.network, scorer.adapter), None if scorer.tuning.blend else history[0]
    return slot.save("retrieval", details, weights, history, kept=kept, unadapted=unadapted)


def _configure(
    kind: str,
    features: Sequence[Feature],
    train: CaptionSet,
    inputs: Sequence[TextInput],
    word_vectors: Array | None,
    reader: TextReader,
    options: TrainOptions,
) -> HeadConfig:
    on_both_sides = [f for f in features if any(each.source == f.name and each.kind == "aligned" for each in inputs)]
    tiled = on_both_sides[0].name if on_both_sides and kind in ("laff", "laff-ml", "attention-free", "mhsa") else None
    by_frame = _frame_features(features, train, options) if kind == "laff-ml" else []
    dims = {f.name: f.identity.dim or reader.read_timed_text(inputs, []).shape[1] for f in features}
    video = [
        InputShape(f.name, "frames" if f.name in by_frame else "vector", dims[f.name], tiled=f.name == tiled)
        for f in features
    ]
    word_width = _GRU_WORD_WIDTH if word_vectors is None else word_vectors.shape[1]
    text = []
    for each in inputs:
        if each.kind in ("bow", "w2v", "gru"):
            words = len(each.words) + (GRU_FIRST_WORD if each.kind == "gru" else 1)
            text.append(InputShape(each.name, each.kind, word_width, words))
        else:
            dim = reader.read([each], train.texts[:1], keep=True)[0].shape[1]
            text.append(
                InputShape(each.name, "bert" if each.kind == "bert" else "vector", dim, tiled=each.name == tiled)
            )
    config = HeadConfig(kind, video, text, lead_weight=options.lead_weight)
    config = replace(config, width=on_both_sides[0].identity.dim) if tiled else config
    if options.recipe == "paper":
        return replace(config, batch_norm=kind == "laff-ml")
    return replace(config, dropout=0.0, normalise=True)


def _frame_features(features: Sequence[Feature], train: CaptionSet, options: TrainOptions) -> list[str]:
    """By default the text-aligned ones, as in the paper; failing those, all that have frames."""
    features = [feature for feature in features if not feature.identity.is_text]
    framed = [feature for feature in features if feature.frame_counts(feature.find(train.keys)).max() > 1]
    if wrong := sorted(set(options.frame_features) - {feature.name for feature in framed}):
        raise ReelseekError(f"{abridge(wrong)} is not among the video features that have per-frame rows.")
    if not framed:
        raise ReelseekError("LAFF-ml needs a feature with per-frame rows. Use --head laff for per-video features.")
    preferred = [feature for feature in framed if feature.identity.text_aligned] or framed
    return list(options.frame_features) or [feature.name for feature in preferred]


@torch.no_grad()
def _start_word_tables(network: HeadNetwork, inputs: Sequence[TextInput], word_vectors: Array | None) -> None:
    """Word vectors fill their own frozen table, and start the GRU's."""
    if word_vectors is None:
        return
    row_of = {word: row for each in inputs if each.kind == "w2v" for row, word in enumerate(each.words)}
    for each, layer in zip(inputs, network.text.readers, strict=True):
        if each.kind in ("w2v", "gru"):
            known = {number: row_of[word] for word, number in each.number_of.items() if word in row_of}
            layer.state_dict()["table"][list(known)] = torch.from_numpy(word_vectors[list(known.values())])
