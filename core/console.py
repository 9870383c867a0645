"""Printing for command lines: tables, JSON, and errors as one line."""

import gc
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, is_dataclass
from typing import Any

from reelseek.core.errors import ReelseekError
from reelseek.core.progress import show_progress

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def inert(text: str) -> str:
    """A file name must not be able to steer the terminal."""
    return _UNPRINTABLE.sub(lambda found: repr(found[0])[1:-1], text)


def say(line: str = "") -> None:
    sys.stdout.write(inert(line) + "\n")


def warn(line: str) -> None:
    sys.stderr.write(inert(line) + "\n")


def say_json(value: Any) -> None:
    sys.stdout.write(json.dumps(value, default=lambda v: asdict(v) if is_dataclass(v) else str(v)) + "\n")  # type: ignore[arg-type]


def say_result(result: object, summary: str, *, as_json: bool) -> None:
    if as_json:
        say_json(result)
    else:
        say(summary)


def say_table(rows: Sequence[Mapping[str, object]], indent: str = "") -> None:
    """Columns of numbers are set to the right. A missing cell stays blank."""

    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.{3 if abs(value) < 2 else 1}f}"
        if type(value) is int:
            return f"{value:,}"
        return "" if value is None else inert(str(value))

    if not rows:
        return
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, *([cell(row.get(name)) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligns = [">" if any(isinstance(row.get(name), int | float) for row in rows) else "<" for name in names]
    for line in lines:
        say(indent + "  ".join(f"{c:{a}{w}}" for c, a, w in zip(line, aligns, widths, strict=True)).rstrip())


def clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"


def run_app(app: Callable[[], object]) -> None:
    """Run a command line with progress on, and with what the user can fix shown as one line."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    handler = logging.StreamHandler()
    handler.addFilter(logging.Filter("reelseek"))
    logging.basicConfig(format="%(message)s", handlers=[handler])
    logging.getLogger("huggingface_hub").disabled = True
    try:
        with show_progress():
            app()
    except ReelseekError as error:
        warn(f"error: {error}")
        sys.exit(1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(1)
    except OSError as error:
        warn(f"error: {error.strerror or error}" + (f": '{error.filename}'" if error.filename else ""))
        sys.exit(1)
    finally:
        gc.freeze()  # Python's last collection, over all that torch made, would be a fifth of a search.
