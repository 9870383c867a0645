"""What to train or evaluate on."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike

if TYPE_CHECKING:
    from pandas import DataFrame

    from reelseek.fusion.captions import Caption
    from reelseek.store.store import Store


@dataclass(frozen=True, kw_only=True)
class Data:
    """One of: a ``captions`` table or DataFrame, a ``dataset`` with its ``annotations``, or ``procedures``.

    Attributes:
        skip_missing: Leave out captioned videos that are not in the store, instead of stopping.
    """

    captions: "PathLike | DataFrame | None" = None
    dataset: str | None = None
    annotations: PathLike | None = None
    procedures: PathLike | None = None
    skip_missing: bool = False

    def __post_init__(self) -> None:
        if sum(source is not None for source in (self.captions, self.dataset, self.procedures)) != 1:
            raise ReelseekError("Give one of --captions FILE, --dataset NAME --annotations DIR, or --procedures DIR.")
        if self.skip_missing and self.procedures is not None:
            raise ReelseekError("--skip-missing is for captions, not --procedures.")
        for name in ("captions", "annotations", "procedures"):
            value = getattr(self, name)
            is_table = name == "captions" and hasattr(value, "columns")
            if not (is_table or isinstance(value, str | os.PathLike | None)):
                raise ReelseekError(f"{name} must be a path, not {type(value).__name__}.")
        if (self.dataset is None) != (self.annotations is None):
            raise ReelseekError("--dataset NAME and --annotations DIR, the folder of its files, go together.")

    def read_captions(self, store: "Store") -> "list[Caption]":
        from reelseek.evaluate.datasets import load_dataset
        from reelseek.fusion.captions import keep_stored, read_captions

        if self.captions is not None:
            is_path = isinstance(self.captions, str | os.PathLike)
            captions = read_captions(Path(self.captions).expanduser() if is_path else self.captions)
        elif self.dataset is not None and self.annotations is not None:
            names = store.video_names()
            captions = load_dataset(
                self.dataset, Path(self.annotations).expanduser(), lambda name: bool(names.candidates(name))
            )
        else:
            raise ReelseekError("This needs captions: give --captions or --dataset, not --procedures.")
        return keep_stored(captions, store) if self.skip_missing else captions

    def procedures_path(self) -> Path:
        if self.procedures is None:
            raise ReelseekError("This needs videos labelled by procedure: give --procedures.")
        return Path(self.procedures).expanduser()


def checked_data(data: object) -> Data:
    if not isinstance(data, Data):
        raise ReelseekError(f'Expected Data, as in Data(captions="captions.csv"), not {type(data).__name__}.')
    return data
