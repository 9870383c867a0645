"""How each feature of an extraction is made, settled against what the store already holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from reelseek.core.errors import ReelseekError
from reelseek.extract.encoders.spec import TUNED_WEIGHTS, Spec, parse_feature
from reelseek.extract.encoders.trust import trust_encoder
from reelseek.extract.sampling import Sampling
from reelseek.store.feature import Identity, TextIdentity
from reelseek.store.models import read_record, weights_file
from reelseek.store.store import Store, check_same_identity

DEFAULT_FEATURES = ("clip", "siglip2")
# A few frames of SigLIP 2 add nearly all that it can to CLIP, for a quarter of the cost of one a second.
_PRESET_SAMPLINGS: dict[str, dict[str, Any]] = {"siglip2": {"fps": 0.25, "least_frames": 4}}
_RATES = {"fps", "frames"}


@dataclass(frozen=True)
class FeatureSettings:
    name: str
    spec: Spec
    sampling: Sampling


SUBTITLES = FeatureSettings("subtitles", Spec("subtitles", "ffmpeg"), Sampling())
"""Read at every run, though never named, from the videos that have any."""


def settle_features(store: Store, features: Sequence[str | type], sampling: Mapping[str, Any]) -> list[FeatureSettings]:
    """With no features named, keep up those that the store has, or start with the defaults.

    Args:
        features: Encoders' names, or the user's own classes.
        sampling: The fields of ``Sampling`` that the user gave. The rest stay as a stored feature has them.
    """
    if "fps" in sampling and "frames" in sampling:
        raise ReelseekError("Give --fps or --frames, not both.")
    stored = {name: store.identity(name) for name in store.all_names()}
    named = [each if isinstance(each, str) else f"python:{each.__module__}:{each.__name__}" for each in features]
    kept_up = [name for name, identity in stored.items() if identity.encoder and name != SUBTITLES.name]
    texts = named or kept_up or DEFAULT_FEATURES
    settled: dict[str, FeatureSettings] = {}
    for text in texts:
        name, spec = _encoder_of(store, text)
        recorded = stored.get(name)
        # Beside clip, siglip2 is meant to be sparse, so a rate given for no feature in particular is clip's.
        keeps_its_rate = not named and text == "siglip2" and "clip" in texts
        given = {field: value for field, value in sampling.items() if not (keeps_its_rate and field in _RATES)}
        settings = FeatureSettings(name, spec, _sampling_of(text, recorded, given))
        if recorded:
            wanted = Identity(recorded.dim, str(spec), sampling=settings.sampling.as_stored())
            wanted = TextIdentity(encoder=str(spec)) if spec.reads_text else wanted
            check_same_identity(name, recorded, wanted)
        if settled.setdefault(name, settings) != settings:
            raise ReelseekError(f"Two encoders are both named '{name}'. Name them apart, as in NAME=ENCODER.")
    if len({settings.sampling.folder_fps for settings in settled.values() if not settings.spec.reads_text}) > 1:
        raise ReelseekError("These features differ in --folder-fps, so extract them one at a time.")
    return list(settled.values())


def _sampling_of(text: str, recorded: Identity | None, given: Mapping[str, Any]) -> Sampling:
    if recorded and recorded.sampling:
        fields = stored_sampling(text, recorded).as_stored()
    else:
        fields = _PRESET_SAMPLINGS.get(text.rpartition("=")[2].partition("@")[0].lower(), {})
    if given.keys() & _RATES:
        fields = {field: value for field, value in fields.items() if field not in (*_RATES, "least_frames")}
    return Sampling(**{**fields, **given})


def stored_sampling(name: str, identity: Identity) -> Sampling:
    try:
        return Sampling(**identity.sampling)
    except (TypeError, ReelseekError) as error:
        raise ReelseekError(f"The feature.json of '{name}' has a sampling that reelseek did not write.") from error


def _encoder_of(store: Store, text: str) -> tuple[str, Spec]:
    if text in store.all_names():
        if not (encoder := store.identity(text).encoder):
            raise ReelseekError(f"Feature '{text}' was imported, and the store knows no encoder for it.")
        return text, Spec.parse(encoder)
    if text in store.model_names():
        weights = weights_file(store, text, TUNED_WEIGHTS)
        if weights.exists():
            base = Spec.parse(read_record(store, text)["encoder"])
            return text, replace(base, weights_file=weights.relative_to(store.root).as_posix())
    name, spec = parse_feature(text)
    trust_encoder(spec)
    return name, spec
