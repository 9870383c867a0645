"""Search a collection of videos by text, and check that two videos follow the same procedure.

>>> from reelseek import Collection
>>> videos = Collection("my-store")
>>> videos.extract("~/Videos")
>>> videos.search("a dog catches a frisbee")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reelseek.api.collection import Collection
    from reelseek.api.data import Data
    from reelseek.core.errors import ReelseekError
    from reelseek.core.progress import show_progress
    from reelseek.extract.encoders.protocol import Encoder
    from reelseek.extract.sampling import Framing
    from reelseek.search.hits import Hit
    from reelseek.search.options import SearchOptions
    from reelseek.train.options import TrainOptions
    from reelseek.verify.learned.procedure import ProcedureSummary
    from reelseek.verify.verdict import Verdict

__all__ = [
    "Collection",
    "Data",
    "Encoder",
    "Framing",
    "Hit",
    "ProcedureSummary",
    "ReelseekError",
    "SearchOptions",
    "TrainOptions",
    "Verdict",
    "show_progress",
]

# Each name is imported when first used, so that the CLI and the decoding processes start without torch.
_HOMES = {
    "Collection": "api.collection",
    "Data": "api.data",
    "Encoder": "extract.encoders.protocol",
    "Framing": "extract.sampling",
    "Hit": "search.hits",
    "ProcedureSummary": "verify.learned.procedure",
    "ReelseekError": "core.errors",
    "SearchOptions": "search.options",
    "TrainOptions": "train.options",
    "Verdict": "verify.verdict",
    "show_progress": "core.progress",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'reelseek' has no attribute '{name}'")
    return getattr(import_module(f"reelseek.{_HOMES[name]}"), name)
