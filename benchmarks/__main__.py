"""``python -m reelseek.benchmarks``: each benchmark is a command that prints its figures and can save them."""

import functools
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import torch
import typer

from reelseek.benchmarks import accuracy, retrieval_suite, robustness, two_nodes, verification
from reelseek.benchmarks.speed import extraction, footage, gpu, interfaces, search, training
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


for each in (
    *(retrieval_suite.retrieval, retrieval_suite.avs, accuracy.ablation, accuracy.fidelity, accuracy.heads),
    *(accuracy.long_videos, accuracy.short_queries, verification.verification, verification.localisation),
    *(extraction.extraction, footage.footage, training.training, search.search, search.second_stage, search.load),
    *(
        verification.verification_speed,
        interfaces.interfaces,
        gpu.gpu,
        robustness.kills,
        two_nodes.ray,
        robustness.scale,
    ),
):
    app.command()(_reporting(each))

if __name__ == "__main__":
    run_app(app)
