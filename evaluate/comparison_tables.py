"""The rows of a comparison, as they are printed and as CSV and LaTeX."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from reelseek.core.files import write_bytes
from reelseek.core.tables import write_csv
from reelseek.train.records import KEPT_START

FIGURES = {"r1": "R@1", "r5": "R@5", "r10": "R@10", "map": "mAP"}
LEGEND = (
    "± is the standard deviation over seeds. p tests R@1 against the best row, paired by video, "
    "with Holm's correction over all pairs of rows."
)
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": "$<$", "±": r"$\pm$"}
)


@dataclass(frozen=True, kw_only=True)
class Compared:
    """A method's text-to-video figures: the mean over seeds and, given two or more, their standard deviation.

    Attributes:
        p: The chance of so large a gap in R@1 to the ``best`` row if the two were alike, corrected for all pairs.
        seeds: 0 for a baseline, which depends on none.
        kept_start: In how many of the seeds no epoch beat the start, so that the head has no part in the score.
    """

    method: str
    r1: float
    r1_sd: float | None
    r5: float
    r5_sd: float | None
    r10: float
    r10_sd: float | None
    map: float
    map_sd: float | None
    best: bool
    p: float | None
    seeds: int
    kept_start: int
    r1_by_seed: list[float]
    videos: int
    queries: int

    def cells(self) -> dict[str, str]:
        cells = {"method": self.method}
        for name, heading in FIGURES.items():
            digits, spread = 3 if name == "map" else 1, getattr(self, f"{name}_sd")
            cells[heading] = f"{getattr(self, name):.{digits}f}" + ("" if spread is None else f" ± {spread:.{digits}f}")
        cells["p"] = "best" if self.p is None else "<0.001" if self.p < 0.001 else f"{self.p:.3f}"
        cells["note"] = f"{KEPT_START} in {self.kept_start} of {self.seeds}" if self.kept_start else ""
        return cells


def shown(rows: Sequence[Compared]) -> list[dict[str, str]]:
    """The cells of every row, less any column that is empty."""
    table = [row.cells() for row in rows]
    return [{name: cell for name, cell in cells.items() if any(other[name] for other in table)} for cells in table]


def as_latex(rows: Sequence[Compared], features: Sequence[str]) -> str:
    """A table that needs no package."""
    table, first = shown(rows), rows[0]
    caption = (
        f"Text-to-video retrieval: {first.queries:,} captions among {first.videos:,} videos, "
        f"on {', '.join(features)}. {LEGEND}"
    )
    lines = [" & ".join(cell.translate(_LATEX) for cell in cells) for cells in (table[0], *map(dict.values, table))]
    heading, *body = (rf"{line} \\" for line in lines)
    opening = [r"\begin{table}", r"\centering", rf"\caption{{{caption.translate(_LATEX)}}}"]
    grid = [rf"\begin{{tabular}}{{{'l' * len(table[0])}}}", r"\hline", heading, r"\hline", *body, r"\hline"]
    return "\n".join([*opening, *grid, r"\end{tabular}", r"\end{table}", ""])


def write_tables(folder: Path, rows: Sequence[Compared], features: Sequence[str]) -> None:
    plain = [asdict(row) | {"r1_by_seed": " ".join(f"{r1:g}" for r1 in row.r1_by_seed)} for row in rows]
    write_csv(folder / "table.csv", plain)
    write_bytes(folder / "table.tex", as_latex(rows, features).encode())
