"""The one exception that users meet."""

import difflib
from collections.abc import Iterable, Sequence


class ReelseekError(Exception):
    """A problem that the user can fix. Its message is one line that names the cause."""


def unknown(kind: str, name: str, known: Iterable[str], *, where: str = "") -> ReelseekError:
    """An error for a misspelt name, with the choices and the likeliest one."""
    choices = sorted(known)
    close = difflib.get_close_matches(name, choices, n=1)
    listed = f" Available: {abridge(choices, 30)}." if choices else " There are none yet."
    hint = f" Did you mean '{close[0]}'?" if close else ""
    return ReelseekError(f"No {kind} '{name}'{f' in {where}' if where else ''}.{listed}{hint}")


def abridge(items: Sequence[str], most: int = 5) -> str:
    """The first few items, and a count of the rest."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def first_line(error: BaseException) -> str:
    """Another library's error, cut down to fit in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__
