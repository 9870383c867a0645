"""Time to the same validation score as the LAFF authors' code, run from a checkout of github.com/ruc-aimc-lab/LAFF."""

import importlib
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from itertools import islice
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

from reelseek import Collection, Data, TrainOptions
from reelseek.benchmarks.processes import scratch_folder
from reelseek.core.arrays import Array, slices
from reelseek.core.errors import ReelseekError
from reelseek.core.metrics import mean_reciprocal_rank
from reelseek.fusion.captions import CaptionSet
from reelseek.fusion.training import HeadTrainer
from reelseek.fusion.words import vocabulary, words_of
from reelseek.store.segments import pooled, whole

# Their code names its text inputs. SigLIP 2's vectors take the place of BERT's, which are as wide.
_TEXT_INPUTS = {"clip": "CLIP_encoding", "siglip2": "bert_encoding"}
_PUBLISHED_SETTINGS, _BATCH_SIZE, _SEED = "0_12_0_12_0_0_1", 64, 2


class _WordCounts:
    def __init__(self, texts: Sequence[str]) -> None:
        self._column = {word: column for column, word in enumerate(vocabulary(texts, keep_stop_words=False))}
        self.ndims = len(self._column)

    def encoding(self, text: str) -> Array:
        return np.bincount([self._column[word] for word in words_of(text) if word in self._column], None, self.ndims)


def _their_model(checkout: Path, trainer: HeadTrainer) -> Any:
    """Text vectors come ready-made, so the parts that would download text encoders are left empty."""
    if not (checkout / "model/model.py").is_file():
        raise ReelseekError(f"'{checkout}' is not a checkout of the LAFF authors' code.")
    sys.path.insert(0, str(checkout))
    sys.modules.update({name: mock.MagicMock() for name in ("model.clip", "model.ReRank")})
    models, config = importlib.import_module("model.model"), importlib.import_module("configs.laff").config()
    encoders = {name: mock.MagicMock() for name in ("clip", "BertTokenizer", "BertModel")}
    encoders["clip"].load.return_value = None, None
    with mock.patch.multiple(models, **encoders), redirect_stdout(sys.stderr):
        config.adjust_parm(_PUBLISHED_SETTINGS)
        for name, value in {"w2v": "now2v", "rnn": "nogru_mean", "bert": "siglip2"}.items():
            config.text_encoding[f"{name}_encoding"]["name"] = value
        config.vis_fc_layers[0] = {feature.name: feature.identity.dim for feature in trainer.features}
        config.vis_no_transform, config.txt_fc_layers = ["clip"], [0, config.vis_fc_layers[1]]
        config.t2v_bow = _WordCounts(trainer.train.texts)
        torch.manual_seed(_SEED)
        return models.get_model(config.model_name, torch.device("cpu"), config)


class _Inputs:
    """A split's features, held in memory, where their loader would read each from disk."""

    def __init__(self, trainer: HeadTrainer, captions: CaptionSet) -> None:
        self._texts, self._videos, self._vectors = captions.texts, {}, {}
        for feature in trainer.features:
            self._videos[feature.name] = torch.from_numpy(pooled(feature, whole(captions.keys)))
            vectors = trainer.text_sides.of_feature(feature).encode(captions.texts, keep=True)
            self._vectors[_TEXT_INPUTS[feature.name]] = torch.from_numpy(vectors).float()

    def captions(self, rows: Array) -> dict[str, Any]:
        return {"caption": [self._texts[row] for row in rows]} | {name: x[rows] for name, x in self._vectors.items()}

    def videos(self, rows: Array) -> dict[str, Any]:
        return {name: vectors[rows] for name, vectors in self._videos.items()}


def _their_epochs(checkout: Path, trainer: HeadTrainer) -> Iterator[tuple[float, float]]:
    """After each epoch of their model, loss, optimiser and schedule: the seconds so far, and the validation score."""
    model, train, val = _their_model(checkout, trainer), trainer.train, trainer.val
    learning, checking = _Inputs(trainer, train), _Inputs(trainer, val)
    random, started = np.random.default_rng(_SEED), time.process_time()
    unused = dict.fromkeys(("captions_task2", "vis_frame_feat_dict", "vis_origin_frame_tuple"))
    while True:
        model.train().change_raw_global_emb_weight()
        order = random.permutation(len(train.texts))
        for rows in (order[part] for part in slices(len(order), _BATCH_SIZE)):
            model({"captions": learning.captions(rows), "vis_feats": learning.videos(train.video_of[rows]), **unused})
        with torch.no_grad():
            texts = model.eval().txt_net(checking.captions(np.arange(len(val.texts))))
            scores = model.get_txt2vis_matrix(texts, model.vis_net(checking.videos(np.arange(len(val.ids)))))
        score = mean_reciprocal_rank(scores.numpy(), val.video_of)
        model.lr_step(score)
        yield time.process_time() - started, score


def time_to_score(store: Path, captions: Path, checkout: Path, epochs: int = 4) -> dict[str, Any]:
    """Processor seconds to the best validation MRR of the authors' code in EPOCHS, on STORE's clip and siglip2."""
    torch.set_num_threads(1)  # Threads that wait for each other would count as work.
    videos, options = Collection(store, device="cpu"), TrainOptions(features=list(_TEXT_INPUTS))
    listed = Data(captions=captions).read_captions(videos.store)
    theirs = list(islice(_their_epochs(checkout, HeadTrainer(videos.store, listed, options, videos.hardware)), epochs))
    their_seconds, target = max(theirs, key=lambda epoch: epoch[1])

    started = time.process_time()
    trainer = HeadTrainer(videos.store, listed, options, videos.hardware)
    start = trainer.start
    start_seconds = time.process_time() - started
    with scratch_folder() as scratch:
        scorer, history = trainer.fit("laff", "laff", 0, scratch / "checkpoint.pt")
    whole_seconds = time.process_time() - started
    assert start is not None
    best = max(epoch.validation for epoch in history) if scorer.tuning.blend else history[0].validation
    reached = start_seconds if history[0].validation >= target else whole_seconds if best >= target else None
    return {
        "their_validation_by_epoch": [round(score, 4) for _, score in theirs],
        "their_best_validation": target,
        "their_seconds_to_best": their_seconds,
        "their_seconds_per_epoch": theirs[-1][0] / epochs,
        "untrained_validation": start.untrained_validation,
        "start_validation": history[0].validation,
        "start_seconds": start_seconds,
        "best_validation": best,
        "whole_run_seconds": whole_seconds,
        "seconds_to_their_best": reached,
        "times_faster": reached and their_seconds / reached,
    }


COMMANDS = (time_to_score,)
