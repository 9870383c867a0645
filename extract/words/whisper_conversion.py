"""Converts a publisher's Whisper weights to CTranslate2's format, in the cache."""

import shutil
import sys
from pathlib import Path

from ctranslate2.converters import TransformersConverter
from huggingface_hub import snapshot_download

from reelseek.core.derived import write_derived
from reelseek.core.errors import ReelseekError
from reelseek.core.files import checksum, read_json
from reelseek.extract.encoders.hub import fetch
from reelseek.extract.words.whisper import WEIGHTS_FILE

_KEPT_FILES = ("tokenizer.json", "preprocessor_config.json")
# Some repositories hold the weights a second time, as model.fp32-*.safetensors.
_WEIGHTS = ("model.safetensors", "model-*.safetensors")


def _weight_files(source: Path) -> list[Path]:
    return sorted(file for pattern in _WEIGHTS for file in source.glob(pattern))


def _source_of(model: str) -> Path:
    """A folder with the model's files. The hub's cache may hold only some of them."""
    is_local = Path(model).is_dir()
    source = Path(model if is_local else snapshot_download(model, allow_patterns=["*.json", "*.txt", *_WEIGHTS]))
    if read_json(source / "config.json").get("model_type") != "whisper":
        raise ReelseekError("It is another kind of model.")
    if not (_weight_files(source) and all((source / name).is_file() for name in _KEPT_FILES)):
        raise FileNotFoundError(f"it needs model.safetensors, {' and '.join(_KEPT_FILES)}")
    return source


def convert(model: str, cache: Path, kind: str) -> None:
    source = fetch(model, lambda: _source_of(model))

    def write(folder: Path) -> None:
        # Whisper was trained in float16, so nothing is lost. Each device makes its own type of that when it loads.
        TransformersConverter(str(source)).convert(str(folder), quantization="float16")
        for name in _KEPT_FILES:
            shutil.copyfile(source / name, folder / name)
        (folder / WEIGHTS_FILE).write_text(f"{checksum(_weight_files(source)):016x}")

    write_derived(cache, kind, write)


if __name__ == "__main__":
    try:
        convert(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
    except ReelseekError as error:
        sys.exit(str(error))
