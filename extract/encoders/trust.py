"""Encoders that run the user's code or read the user's files, and so are never loaded on a store's word alone."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from reelseek.core.consent import give_consent, lacking_consent
from reelseek.core.errors import ReelseekError

if TYPE_CHECKING:
    from reelseek.extract.encoders.spec import Spec


def trust_encoder(spec: "Spec") -> None:
    """Record that the user has named this encoder."""
    give_consent(_reaches(spec, None))


def require_trust(spec: "Spec", store_root: Path) -> None:
    """Refuse an encoder that a store names, if it reaches code or files that this user has not named."""
    if unnamed := lacking_consent(_reaches(spec, store_root)):
        raise ReelseekError(
            f"The store '{store_root}' asks for the {unnamed[0]}, which you have not named on this machine. "
            f"If you trust it, run `reelseek trust {shlex.quote(str(spec))}`."
        )


def _reaches(spec: "Spec", store_root: Path | None) -> list[str]:
    """What loading the encoder would import or read, besides published models and the store's own files."""
    reached = []
    folder = spec.model.removeprefix("local-dir:")
    if spec.library == "python":
        reached.append(f"Python class {spec.model}")
    elif folder != spec.model or (spec.library in ("transformers", "whisper") and os.path.exists(folder)):  # noqa: PTH110
        reached.append(f"model folder {Path(folder).resolve()}")
    if spec.weights_file:
        weights = ((store_root or Path()) / spec.weights_file).resolve()
        if store_root is None or not weights.is_relative_to(store_root.resolve()):
            reached.append(f"weights file {weights}")
    return reached
