"""The command line. It parses, calls the API and prints; importing it loads nothing heavy."""

import typer

from reelseek.cli import evaluating, learning, searching, storing, verifying
from reelseek.core.console import run_app

app = typer.Typer(
    help="Search a collection of videos by text, and check that two videos follow the same procedure.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
_COMMANDS = (
    searching.demo,
    storing.extract,
    searching.search,
    verifying.procedure,
    verifying.verify,
    searching.serve,
    learning.train,
    evaluating.evaluate,
    evaluating.compare,
    learning.explain,
    searching.index,
    searching.duplicates,
    storing.import_,
    storing.export,
    storing.info,
    storing.check,
    storing.compact,
    storing.remove,
    storing.trust,
)
for command in _COMMANDS:
    # Left to itself, the list of commands would cut each summary short.
    app.command(command.__name__.rstrip("_"), short_help=command.__doc__)(command)


def main() -> None:
    run_app(app)
