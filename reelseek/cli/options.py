"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reelseek.core.hardware import Precision

if TYPE_CHECKING:
    from reelseek.api.collection import Collection

StoreOption = Annotated[
    Path | None, typer.Option("--store", metavar="DIR", help="Default: $REELSEEK_STORE, else ./reelseek-store.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
PrecisionOption = Annotated[
    Precision, typer.Option(help="half rules out int8; float32 gives each library's own numbers.")
]
Model = Annotated[str | None, typer.Option(metavar="NAME", help="A trained model. Default: the best untrained method.")]
Plain = Annotated[bool, typer.Option("--plain", help="The textbook baseline: mean frame vector, and cosine.")]
Features = Annotated[
    str, typer.Option(metavar="A,B", help="Stored features to use. Default: all that apply.", show_default=False)
]
OneFeature = Annotated[str | None, typer.Option("--feature", metavar="NAME", help="The stored feature to use.")]
Folder = Annotated[str | None, typer.Option(metavar="DIR", help="Only videos below this folder.")]
Glob = Annotated[str | None, typer.Option(metavar="PATTERN", help="Only videos whose id, name or path matches.")]
K = Annotated[int, typer.Option("-k", help="How many to list.")]


def collection(store: Path | None, device: str = "auto", precision: Precision = "auto") -> "Collection":
    from reelseek.api.collection import Collection

    return Collection(store, device=device, precision=precision)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
