"""A user's list of pairs to verify, or to fit a threshold to."""

from functools import cache
from pathlib import Path

from reelseek.core.errors import ReelseekError
from reelseek.core.tables import find_table
from reelseek.extract.path_lists import listed_path
from reelseek.verify.procedures import svip_rows

_ANSWERS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "y", "same"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "n", "different"), False),
}


def read_pair_list(path: Path) -> tuple[list[tuple[str, str]], list[bool | None]]:
    """Pairs of files or stored names with, where the list says, whether each matches. Also reads SVIP's columns."""
    pairs, answers = _read(path)
    placed = cache(lambda name: str(listed_path(path, name) or name))
    return [(placed(first), placed(second)) for first, second in pairs], answers


def _read(path: Path) -> tuple[list[tuple[str, str]], list[bool | None]]:
    columns = {"first": ("a", "video_a", "video1", "reference"), "second": ("b", "video_b", "video2", "attempt")}
    rows = find_table(path, columns, {"same": ("match", "label"), "label1": ("label_a",), "label2": ("label_b",)})
    if rows is None:
        try:
            listed = list(svip_rows(path, 4))
        except ReelseekError as error:
            raise ReelseekError(f"{error} Or give a header row of first, second and, optionally, same.") from error
        return [(fields[0], fields[2]) for fields in listed], [fields[1] == fields[3] for fields in listed]
    answers: list[bool | None] = []
    for row in rows:
        cells = row.cells
        if not (cells["first"] and cells["second"]) or cells["same"].lower() not in ("", *_ANSWERS):
            raise ReelseekError(f"{row.place}: expected two videos and, under 'same', yes or no.")
        answers.append(cells["label1"] == cells["label2"] if cells["label1"] else _ANSWERS.get(cells["same"].lower()))
    if not rows:
        raise ReelseekError(f"No pairs in '{path}'.")
    return [(row.cells["first"], row.cells["second"]) for row in rows], answers
