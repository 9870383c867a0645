"""How each feature of an extraction is made, settled against what the store already holds."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from reelseek.core.errors import ReelseekError
from reelseek.core.files import read_json
from reelseek.extract.encoders.spec import TUNED_WEIGHTS, Spec, parse_feature
from reelseek.extract.sampling import Sampling
from reelseek.store.store import Store, check_same_identity


@dataclass(frozen=True)
class Recipe:
    name: str
    spec: Spec
    sampling: Sampling


def settle_recipes(store: Store, features: Sequence[str], sampling: Mapping[str, Any]) -> list[Recipe]:
    """With no features named, keep up those that the store has, or start with ``clip``.

    Args:
        sampling: The fields of ``Sampling`` that the user gave. The rest stay as a stored feature has them.
    """
    if "fps" in sampling and "frames" in sampling:
        raise ReelseekError("Give --fps or --frames, not both.")
    stored = {name: store.identity(name) for name in store.feature_names()}
    features = features or [name for name, identity in stored.items() if identity.encoder] or ["clip"]
    recipes: dict[str, Recipe] = {}
    for text in features:
        name, spec = _encoder_of(store, text)
        recorded = stored.get(name)
        fields = dict(recorded.sampling) if recorded else {}
        if "fps" in sampling or "frames" in sampling:
            fields |= {"fps": Sampling.fps, "frames": None}
        recipe = Recipe(name, spec, Sampling(**{**fields, **sampling}))
        if recorded:
            check_same_identity(name, recorded, replace(recorded, encoder=str(spec), sampling=asdict(recipe.sampling)))
        if recipes.setdefault(name, recipe) != recipe:
            raise ReelseekError(f"Two encoders are both named '{name}'. Name them apart, as in NAME=ENCODER.")
    if len({recipe.sampling.folder_fps for recipe in recipes.values()}) > 1:
        raise ReelseekError("These features differ in --folder-fps, so extract them one at a time.")
    return list(recipes.values())


def _encoder_of(store: Store, text: str) -> tuple[str, Spec]:
    if text in store.feature_names():
        if not (encoder := store.identity(text).encoder):
            raise ReelseekError(f"Feature '{text}' was imported, and the store knows no encoder for it.")
        return text, Spec.parse(encoder)
    if text in store.model_names() and (store.model_folder(text) / TUNED_WEIGHTS).exists():
        base = Spec.parse(read_json(store.model_folder(text) / "model.json")["encoder"])
        return text, replace(base, weights_file=f"models/{text}/{TUNED_WEIGHTS}")
    return parse_feature(text)
