"""What a model's record says of its training. Reading it needs no torch."""

from contextlib import suppress
from typing import TYPE_CHECKING

from reelseek.core.errors import ReelseekError

if TYPE_CHECKING:
    from reelseek.store.store import Store

KEPT_START = "kept its untrained start"


def kept_start(store: "Store", model: str) -> bool:
    """Whether no epoch beat the start on validation, so that the head has learnt nothing."""
    from reelseek.store.models import read_record

    with suppress(ReelseekError):  # A damaged record is reported when the model is used.
        return read_record(store, model).get("report", {}).get("best_epoch") == 0
    return False
