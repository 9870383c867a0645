"""What importing under an encoder's name declares about the vectors."""

from reelseek.core.errors import ReelseekError
from reelseek.core.files import checked_name
from reelseek.core.hardware import Hardware
from reelseek.extract.encoders.spec import PRESETS, parse_feature
from reelseek.extract.encoders.trust import trust_encoder
from reelseek.store.feature import Identity
from reelseek.store.store import Store

# The width of each, and whether it has a text side, so that importing these loads no model.
_KNOWN = {
    **{PRESETS[name]: (512, False) for name in ("xclip", "r2plus1d", "r3d", "mc3")},
    **{PRESETS[name]: (768, False) for name in ("timesformer", "videomae", "swin3d")},
    **{PRESETS[name]: (2048, False) for name in ("resnext", "resnext101", "wsl", "resnet152")},
    PRESETS["s3d"]: (1024, False),
    PRESETS["clip"]: (512, True),
    **{PRESETS[name]: (768, True) for name in ("siglip", "siglip2")},
}


def declared_identity(store: Store, text: str, hardware: Hardware) -> tuple[str, Identity]:
    """The feature's name, and an identity whose unknown parts are blank."""
    if text in store.feature_names():
        return text, store.identity(text)
    try:
        name, spec = parse_feature(text)
    except ReelseekError:
        if "=" in text or ":" in text:
            raise
        return checked_name("feature", text), Identity(0)
    if spec.reads_text:
        return name, Identity(0)  # Vectors may be called speech, as an audio model's are.
    trust_encoder(spec)
    if str(spec) in _KNOWN:
        dim, text_aligned = _KNOWN[str(spec)]
        return name, Identity(dim, str(spec), text_aligned=text_aligned)
    from reelseek.extract.encoders.loading import load_encoder

    loaded = load_encoder(spec.located(store.root), hardware.each_device()[0])
    return name, Identity(loaded.dim, str(spec), text_aligned=loaded.text_aligned)
