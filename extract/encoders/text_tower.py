"""An encoder's text side, exported once and run on ONNX Runtime. It starts without torch or the network."""

import platform
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reelseek.core.arrays import Array, groups_of, slices
from reelseek.core.files import digest, read_json
from reelseek.core.hardware import Hardware
from reelseek.core.progress import task
from reelseek.extract.encoders import onnx_runtime
from reelseek.extract.encoders.own import own_encoder
from reelseek.extract.encoders.protocol import TextEncoder
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.encoders.tokenizing import QuickTokenizer, Tokenizing
from reelseek.extract.encoders.tower_cache import find_tower, towers_folder

GRAPH, DETAILS = "tower.onnx", "tower.json"
_LAYOUT_VERSION = 1
_TOKENS_A_BATCH = 512


class TextTower:
    """Reads a folder that ``text_export`` wrote."""

    def __init__(self, folder: Path) -> None:
        details = read_json(folder / DETAILS)
        tokenizing = Tokenizing(**details["tokenizing"])
        self.weights: str = details["weights"]
        self._session = onnx_runtime.open_graph(folder / GRAPH)
        self.tokenizer = QuickTokenizer(folder, tokenizing)

    def encode_text(self, texts: Sequence[str]) -> Array:
        """Texts of one length go together, so a causal tower sees no padding at all."""
        tokens = [self.tokenizer(text) for text in texts]
        order, vectors = [], []
        for length, members in groups_of(np.array([len(ids) for ids in tokens])):
            for part in slices(len(members), _TOKENS_A_BATCH // length + 1):
                batch = np.array([tokens[member] for member in members[part]], np.int64)
                order.append(members[part])
                vectors.append(self._session.run(None, {"tokens": batch})[0])
        return np.concatenate(vectors)[np.argsort(np.concatenate(order))]


def text_precision(hardware: Hardware) -> str:
    """How texts are encoded. ONNX Runtime serves unless a GPU was asked for by name."""
    if hardware.names_a_gpu:
        return f"torch-{hardware.precision}"
    return "int8" if hardware.precision == "auto" else "float32"


def load_text_encoder(spec: Spec, hardware: Hardware) -> TextEncoder:
    """The text side alone. One that cannot be exported runs as its library's own model."""
    if spec.library == "python":
        return own_encoder(spec)
    exported = None if hardware.names_a_gpu else _exported(spec, text_precision(hardware))
    if exported is not None and (exported / GRAPH).exists():
        return TextTower(exported)
    from reelseek.extract.encoders.library_text import LibraryText

    return LibraryText(spec, hardware)


def _exported(spec: Spec, precision: str) -> Path | None:
    key = digest([_LAYOUT_VERSION, spec.cache_key(), precision, onnx_runtime.VERSION, platform.machine()])
    folder, kind = towers_folder(), f"text-{key}"
    found = find_tower(kind)
    if found is not None:
        return found
    # In a process of its own, so that this one never holds torch or the whole model.
    command = [sys.executable, "-P", "-m", "reelseek.extract.encoders.text_export", str(spec), precision, folder, kind]
    with task(f"Preparing the text side of {spec.model}, once", 1, "model"):
        subprocess.run(list(map(str, command)), capture_output=True, check=False)
    return find_tower(kind)
