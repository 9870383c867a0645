"""BERT's pooler output as a frozen text feature."""

from collections.abc import Sequence

import torch

from reelseek.core.arrays import Array
from reelseek.core.files import cache_folder, digest
from reelseek.extract.encoders.spec import Spec
from reelseek.search.text_vectors import TextSides, TextVectors


class _Bert:
    def __init__(self, name: str, device: torch.device) -> None:
        from reelseek.extract.encoders.transformers_models import load_model, load_tokenizer

        self._model, self._tokenizer, self._device = load_model(name).to(device), load_tokenizer(name), device

    @torch.inference_mode()
    def encode_text(self, texts: Sequence[str]) -> Array:
        batch = self._tokenizer(list(texts), padding=True, truncation=True, max_length=128, return_tensors="pt")
        return self._model(**batch.to(self._device)).pooler_output.cpu().numpy()


def bert_text(name: str, text_sides: TextSides) -> TextVectors:
    def load() -> _Bert:
        spec = Spec("transformers", name).located(text_sides.store.root)
        return _Bert(spec.model, text_sides.hardware.torch_device)

    return TextVectors(name, cache_folder() / "text" / digest(["bert", name]), load, to_unit=False)
