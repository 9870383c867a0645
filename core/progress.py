"""Progress bars on stderr. They are silent until a caller turns them on."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

_shown = ContextVar("progress_shown", default=False)
_part = ContextVar("progress_part", default="")
_LOG_EVERY_SECONDS = 30

Advance = Callable[[float, str], None]


@contextmanager
def show_progress() -> Iterator[None]:
    """Show the progress of whatever runs inside this block."""
    token = _shown.set(True)
    try:
        yield
    finally:
        _shown.reset(token)


@contextmanager
def part_of_many(number: int, count: int) -> Iterator[None]:
    """Tasks inside this block say which of several they are."""
    token = _part.set(f" ({number} of {count})" if count > 1 else "")
    try:
        yield
    finally:
        _part.reset(token)


@contextmanager
def task(description: str, total: float, unit: str) -> Iterator[Advance]:
    """Yield ``advance(amount, note)``. A terminal gets a bar; a log file gets a line now and then."""
    if not (total and _shown.get()):
        yield lambda amount, note: None
        return
    description += _part.get()
    started = logged = time.monotonic()
    done = 0.0

    def status(amount: float, note: str) -> str:
        nonlocal done
        done += amount
        rate = done / max(time.monotonic() - started, 1e-9)
        left = timedelta(seconds=round(max(total - done, 0) / rate)) if rate else "?"
        parts = [f"{done:,.0f}/{total:,.0f} {unit}", note or f"{rate:,.1f}/s", f"{left} left"]
        return ", ".join(parts)

    def log(amount: float, note: str) -> None:
        nonlocal logged
        line = status(amount, note)
        if time.monotonic() - logged > _LOG_EVERY_SECONDS:
            logged = time.monotonic()
            sys.stderr.write(f"{description}: {line}\n")

    if not sys.stderr.isatty():
        yield log
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = TextColumn(description, markup=False), BarColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        row = bar.add_task("", total=total)
        yield lambda amount, note: bar.update(row, advance=amount, description=status(amount, note))
