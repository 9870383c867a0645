"""``python -m reelseek.benchmarks``: each function in a module's ``COMMANDS`` prints its figures and can save them."""

import functools
import importlib
import pkgutil
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import torch
import typer

from reelseek import benchmarks
from reelseek.core.console import run_app, say_table
from reelseek.core.files import write_json
from reelseek.core.hardware import core_count

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
_chosen: dict[str, Path | None] = {}


@app.callback()
def _options(save: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JSON.")] = None) -> None:
    """The benchmarks behind docs/figures.md."""
    _chosen["save"] = save


def _machine() -> dict[str, Any]:
    cpu = torch.cpu.get_capabilities().get("cpu_name") or platform.processor()
    gpus = [torch.cuda.get_device_name(number) for number in range(torch.cuda.device_count())]
    return {"cpu": cpu, "cores": core_count(), "gpus": gpus, "torch": str(torch.__version__)}


def _reporting(benchmark: Callable[..., Any]) -> Callable[..., None]:
    @functools.wraps(benchmark)
    def command(**options: Any) -> None:
        result = benchmark(**options)
        say_table(
            result if isinstance(result, list) else [{"figure": name, "value": value} for name, value in result.items()]
        )
        if destination := _chosen.get("save"):
            # Paths are this machine's own business, so only their last parts are recorded.
            given = {name: value.name if isinstance(value, Path) else value for name, value in options.items()}
            write_json(
                destination,
                {"benchmark": benchmark.__name__, "options": given, "machine": _machine(), "result": result},
            )

    return command


for module in pkgutil.walk_packages(benchmarks.__path__, f"{benchmarks.__name__}."):
    if not module.name.endswith("__main__"):
        for each in getattr(importlib.import_module(module.name), "COMMANDS", ()):
            app.command()(_reporting(each))

if __name__ == "__main__":
    run_app(app)
