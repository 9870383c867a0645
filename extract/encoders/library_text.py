"""A text side as its library's own model, on torch: what is exported, and what serves where no export does."""

from functools import cached_property

from torch import nn

from reelseek.core.hardware import Hardware
from reelseek.extract.encoders.hub import hub_file
from reelseek.extract.encoders.languages import MULTILINGUAL_CLIP
from reelseek.extract.encoders.loading import load_pretrained
from reelseek.extract.encoders.module_encoder import ModuleEncoder
from reelseek.extract.encoders.pretrained import PortableText
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.encoders.tokenizing import QuickTokenizer


class LibraryText:
    module: nn.Module
    portable: PortableText | None

    def __init__(self, spec: Spec, hardware: Hardware) -> None:
        if spec == MULTILINGUAL_CLIP:
            from reelseek.extract.encoders.multilingual_clip import MultilingualClip

            twin = MultilingualClip()
            self.module, self.portable, self.weights = twin, twin.portable(), ""
            self.encode_text = twin.encode_text
        else:
            pretrained = load_pretrained(spec)
            self.module, self.weights = pretrained.module, pretrained.weights_checksum
            self.portable = pretrained.portable_text() if pretrained.portable_text else None
            self.encode_text = ModuleEncoder(pretrained, hardware).encode_text

    @cached_property
    def tokenizer(self) -> QuickTokenizer | None:
        if self.portable is None:
            return None
        tokenizing = self.portable.tokenizing
        return QuickTokenizer(hub_file(tokenizing.repository, tokenizing.file).parent, tokenizing)
