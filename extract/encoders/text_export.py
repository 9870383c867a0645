"""Exports a library's own text model to ONNX, and keeps it only if it gives the library's vectors."""

import shutil
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor, nn

from reelseek.core.arrays import lowest_cosine
from reelseek.core.derived import write_derived
from reelseek.core.files import write_json
from reelseek.core.hardware import Hardware
from reelseek.extract.encoders import onnx_runtime
from reelseek.extract.encoders.hub import hub_file
from reelseek.extract.encoders.library_text import LibraryText
from reelseek.extract.encoders.pretrained import PortableText
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.encoders.text_tower import DETAILS, GRAPH, TextTower
from reelseek.extract.encoders.tokenizing import QuickTokenizer

_PROBE_TEXTS = ("a dog catches a frisbee", "rain", "It's 9/11 <b>Café</b> &amp; co.", "A Camel", "猫 in a box " * 40)
_LOWEST_COSINES = {"int8": 0.997, "float32": 0.99999}


class _TextSide(nn.Module):
    def __init__(self, model: nn.Module, portable: PortableText) -> None:
        super().__init__()
        self.model, self._embed = model, portable.embed

    def forward(self, tokens: Tensor) -> Tensor:
        return self._embed(tokens)


def _export_graph(model: nn.Module, portable: PortableText, path: Path) -> None:
    # Only a few rows of the token table are read for a text, but it is most of the file.
    portable.token_table.half().register_forward_hook(lambda _, __, rows: rows.float())
    padded, varies = portable.tokenizing.pad is not None, torch.export.Dim.DYNAMIC
    example = torch.ones(2, portable.tokenizing.length if padded else 3, dtype=torch.long)
    torch.onnx.export(
        _TextSide(model, portable).eval(),
        (example,),
        path,
        input_names=["tokens"],
        dynamic_shapes=({0: varies} if padded else {0: varies, 1: varies},),
        verbose=False,
    )


def _write_tower(library: LibraryText, precision: str, folder: Path) -> bool:
    """Whether ``folder`` now holds a faithful tower. int8 gives way to float32 where it is not."""
    portable = library.portable
    if portable is None:
        return False
    expected = library.encode_text(_PROBE_TEXTS)
    tokenizing = portable.tokenizing
    shutil.copyfile(hub_file(tokenizing.repository, tokenizing.file), folder / tokenizing.file)
    QuickTokenizer(folder, tokenizing).write_whole_words()
    write_json(folder / DETAILS, {"weights": library.weights, "tokenizing": asdict(tokenizing)})
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        graphs = {name: Path(scratch, f"{name}.onnx") for name in ("exported", "float32", "int8")}
        _export_graph(library.module, portable, graphs["exported"])
        onnx_runtime.optimise(graphs["exported"], graphs["float32"], fuse=False)
        if precision == "int8":
            onnx_runtime.quantise(graphs["float32"], graphs["int8"])
        for tried in dict.fromkeys([precision, "float32"]):
            onnx_runtime.optimise(graphs[tried], folder / GRAPH, fuse=True)
            if lowest_cosine(TextTower(folder).encode_text(_PROBE_TEXTS), expected) >= _LOWEST_COSINES[tried]:
                return True
    return False


def export_text(spec: Spec, precision: str, cache: Path, kind: str) -> None:
    """A model that cannot be exported leaves an empty folder, so that it is not tried again."""
    library = LibraryText(spec, Hardware("cpu", "float32"))

    def write(folder: Path) -> None:
        folder.mkdir()
        try:
            faithful = _write_tower(library, precision, folder)
        except (torch.onnx.OnnxExporterError, AttributeError):
            faithful = False
        if not faithful:
            shutil.rmtree(folder)
            folder.mkdir()

    write_derived(cache, kind, write)


if __name__ == "__main__":
    export_text(Spec.parse(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), sys.argv[4])
