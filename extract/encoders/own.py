"""A user's own encoder class, named ``python:MODULE:CLASS``."""

import importlib
from typing import Any

from reelseek.core.errors import ReelseekError, first_line
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.sampling import Framing


def own_encoder(spec: Spec) -> Any:
    module, _, name = spec.model.partition(":")
    try:
        kind = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ReelseekError(f"Cannot import '{spec}': {first_line(error)}. Is it on PYTHONPATH?") from error
    # A store names its encoders, so nothing but an encoder class may be called on its word.
    if not (isinstance(kind, type) and isinstance(getattr(kind, "framing", None), Framing) and hasattr(kind, "encode")):
        raise ReelseekError(f"'{spec}' is not an encoder: a class with a `framing` and an `encode` method.")
    return kind()
