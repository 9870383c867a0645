"""Shares, as the tables give them."""

from collections.abc import Sequence

import numpy as np

from reelseek.core.arrays import Array


def percent(flags: Sequence[bool] | Array) -> float | None:
    """How many of a hundred are true, or ``None`` if there are none to count."""
    return 100 * float(np.mean(flags)) if len(flags) else None
