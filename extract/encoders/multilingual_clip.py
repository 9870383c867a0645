"""The library's own model of CLIP's multilingual text side: a DistilBERT, a mean and a projection."""

from collections.abc import Sequence

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from reelseek.core.arrays import Array
from reelseek.extract.encoders.hub import hub_file
from reelseek.extract.encoders.languages import MULTILINGUAL_CLIP, MULTILINGUAL_TOKENIZING
from reelseek.extract.encoders.pretrained import PortableText
from reelseek.extract.encoders.tokenizing import QuickTokenizer
from reelseek.extract.encoders.transformers_models import load_model


class MultilingualClip(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        name = MULTILINGUAL_CLIP.model
        self.reader = load_model(name)
        self._tokenizer = QuickTokenizer(hub_file(name, "tokenizer.json").parent, MULTILINGUAL_TOKENIZING)
        self.projection = nn.Parameter(load_file(hub_file(name, "2_Dense/model.safetensors"))["linear.weight"].T)
        self.eval().requires_grad_(False)

    def forward(self, tokens: Tensor) -> Tensor:
        """Texts of one length, so there is no padding to mask."""
        return self.reader(tokens).last_hidden_state.mean(1) @ self.projection

    def portable(self) -> PortableText:
        return PortableText(MULTILINGUAL_TOKENIZING, self.reader.embeddings.word_embeddings, self.forward)

    @torch.inference_mode()
    def encode_text(self, texts: Sequence[str]) -> Array:
        return torch.cat([self(torch.tensor([self._tokenizer(text)])) for text in texts]).numpy()
