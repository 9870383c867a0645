"""Verdicts as one HTML page that needs no other file: a timeline, and each step beside the reference's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

from reelseek.core.console import clock
from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike, refuse_to_replace, write_bytes
from reelseek.verify.stills import Stills
from reelseek.verify.verdict import Verdict, stretch


@dataclass(frozen=True)
class Case:
    """A verdict, with the recordings that its times refer to."""

    verdict: Verdict
    reference: Stills
    attempt: Stills


def check_report_file(path: PathLike | None, *, overwrite: bool) -> None:
    """Call before the work."""
    if path is not None:
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ReelseekError(f"A report is an HTML page, so its name ends in .html, unlike '{path}'.")
        refuse_to_replace(Path(path).expanduser(), overwrite=overwrite)


def reported(cases: Sequence[Case], path: PathLike | None) -> list[Verdict]:
    """The verdicts, written first as a page if there is a path."""
    if path is not None and cases:
        write_bytes(Path(path).expanduser(), report_page(cases))
    return [case.verdict for case in cases]


def report_page(cases: Sequence[Case]) -> bytes:
    import jinja2

    source = files("reelseek.verify").joinpath("report.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    # Attempts share their reference, whose pictures are decoded once.
    page = template.render(cases=cases, picture=cache(Stills.inline_picture), stretch=stretch, clock=clock)
    return page.encode(errors="replace")
