"""A trained model on disk: JSON, safetensors and its training curves."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from reelseek.core.errors import ReelseekError, first_line
from reelseek.core.files import atomic, digest, fingerprint
from reelseek.core.plots import figure_at
from reelseek.core.tables import write_csv
from reelseek.store.models import checkpoint_file, read_record, training_frames_folder, weights_file, write_record
from reelseek.store.store import Store
from reelseek.train.loop import Epoch, best_epoch, is_leader
from reelseek.train.options import TrainOptions


@dataclass(frozen=True)
class TrainReport:
    """``best_epoch`` 0 means that training did not improve on the start, which was kept.

    Attributes:
        validation: Text-to-video mean reciprocal rank or, for procedures, AUC in percent.
        validation_without_adapter: The untrained scorer's, if the start is that with an adapter.
    """

    name: str
    head: str
    epochs: int
    seconds_per_epoch: float
    best_epoch: int
    validation: float
    validation_at_start: float
    path: str
    validation_without_adapter: float | None = None


class ModelSlot:
    """Where a model is about to be trained. ``data`` is whatever else determines the result, as JSON."""

    def __init__(
        self, store: Store, name: str, head: str, options: TrainOptions, data: Sequence[object], *, overwrite: bool
    ) -> None:
        self._store, self._name, self._head, self._options = store, name, head, asdict(options)
        self._settings = digest([head, [self._options, *data]])
        self.folder = store.model_folder(name)
        self.checkpoint = checkpoint_file(store, name, self._settings)
        self.frames_folder = training_frames_folder(store, name)
        self.finished: TrainReport | None = None
        if name in store.model_names() and not overwrite:
            record = read_record(store, name)
            if record.get("recipe") != self._settings:
                raise ReelseekError(f"A different model is already named '{name}'. Choose another, or add --overwrite.")
            self.finished = TrainReport(**record["report"])

    def save(
        self,
        kind: str,
        details: Mapping[str, Any],
        tensors: Mapping[str, Tensor],
        history: Sequence[Epoch],
        file: str = "",
        *,
        kept: Epoch | None = None,
        unadapted: float | None = None,
    ) -> TrainReport:
        """The weights are written first, under a name of their own, so the switch to them is atomic.

        Args:
            kept: The epoch that the model stands at, if that is not the best.
            unadapted: The validation score without the model's adapter, if it has one.
        """
        best, seconds = kept or best_epoch(history), [epoch.seconds for epoch in history[1:]] or [0.0]
        report = TrainReport(
            name=self._name,
            head=self._head,
            epochs=len(history) - 1,
            seconds_per_epoch=float(np.median(seconds)),
            best_epoch=best.epoch,
            validation=best.validation,
            validation_at_start=history[0].validation,
            path=str(self.folder),
            validation_without_adapter=unadapted,
        )
        if not is_leader():
            return report
        file = file or f"weights-{digest([self._settings, [epoch.seconds for epoch in history]])}.safetensors"
        weights = weights_file(self._store, self._name, file)
        with atomic(weights) as aside:
            save_file({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, aside)
            aside.chmod(self.folder.stat().st_mode & 0o666)
        _save_curves(self.folder, history)
        record = {"kind": kind, "weights": weights.name, "checksum": fingerprint(weights), "recipe": self._settings}
        write_record(self._store, self._name, {**record, "options": self._options, "report": asdict(report), **details})
        for old in set(self.folder.glob("*.safetensors")) - {weights}:
            old.unlink()
        shutil.rmtree(self.checkpoint.parent, ignore_errors=True)
        return report


def _save_curves(folder: Path, history: Sequence[Epoch]) -> None:
    write_csv(folder / "curves.csv", [asdict(epoch) for epoch in history])
    with figure_at(folder / "curves.png", 8, 3) as figure:
        for axes, name in zip(figure.subplots(1, 2), ("loss", "validation"), strict=True):
            axes.plot([getattr(epoch, name) for epoch in history], marker=".")
            axes.set(xlabel="epoch", ylabel=name)


def read_weights(store: Store, name: str, record: Mapping[str, Any]) -> dict[str, Tensor]:
    try:
        return load_file(weights_file(store, name, record["weights"]))
    except (OSError, SafetensorError) as error:
        raise ReelseekError(f"Cannot read the weights of model '{name}': {first_line(error)}") from error
