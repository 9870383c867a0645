"""Files from the Hugging Face hub, fetched only if they are not in its cache. Nothing here imports torch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from reelseek.core.errors import ReelseekError, first_line

Loaded = TypeVar("Loaded")


@contextmanager
def _hub_offline(offline: bool) -> Iterator[None]:
    from huggingface_hub import constants

    before = constants.HF_HUB_OFFLINE, constants.HF_HUB_DISABLE_TELEMETRY
    constants.HF_HUB_OFFLINE, constants.HF_HUB_DISABLE_TELEMETRY = offline or before[0], True
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE, constants.HF_HUB_DISABLE_TELEMETRY = before


def fetch(name: str, load: Callable[[], Loaded]) -> Loaded:
    """Load from the hub's cache, and touch the network only if that fails."""
    for offline in (True, False):
        try:
            with _hub_offline(offline):
                return load()
        except ReelseekError:
            raise
        except Exception as error:
            failure = error
    raise ReelseekError(f"Cannot load the weights of '{name}': {first_line(failure)}") from failure


def with_vocabulary(tokenizer: Loaded) -> Loaded:
    """Offline and without its files, transformers makes an empty tokenizer instead of failing."""
    if getattr(getattr(tokenizer, "tokenizer", tokenizer), "vocab_size", 1000) < 50:
        raise FileNotFoundError("its tokenizer's vocabulary is missing")
    return tokenizer


def hub_file(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    if Path(repository).is_dir():
        return Path(repository, file)
    return Path(fetch(repository, lambda: hf_hub_download(repository, file)))
