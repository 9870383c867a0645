"""Figures saved to files, with no display and no global state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from reelseek.core.errors import unknown
from reelseek.core.files import atomic

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = ("png", "svg", "pdf", "jpg")


@contextmanager
def figure_at(path: Path, width_inches: float, height_inches: float) -> Iterator["Figure"]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    if (kind := path.suffix[1:].lower()) not in _FORMATS:
        raise unknown("picture format", kind, _FORMATS)
    # A dollar sign in a file name is not mathematics.
    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure((width_inches, height_inches), layout="constrained")
        yield figure
        with atomic(path) as aside:
            figure.savefig(aside, format=kind, dpi=120)
