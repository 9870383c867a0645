"""How much each text-aligned feature counts in the untrained score."""

import json
from contextlib import suppress

import numpy as np

from reelseek.core.arrays import Array, unit
from reelseek.core.derived import find_derived, write_derived
from reelseek.core.files import digest, read_json
from reelseek.extract.encoders.spec import PRESETS
from reelseek.search.scorer import Scorer
from reelseek.store import segments as cut

STRENGTHS = {PRESETS["clip"]: 1.0, PRESETS["siglip"]: 1.4, PRESETS["siglip2"]: 1.8}
"""How much the encoders that have been measured count, once on one scale. Others are judged by the first present."""

_FULL_AGREEMENT = 0.6
_SAMPLE_VIDEOS = 256


def kept_shares(scorer: Scorer) -> dict[str, float]:
    """Shares are measured again only as a small store doubles, so adding videos does not rebuild the index."""
    if scorer.folder is None:
        return _measured(scorer, _sample(scorer))
    fewest = min(feature.usable_count for feature in scorer.features.values())
    kind = f"shares-{digest([scorer.signature, min(fewest, _SAMPLE_VIDEOS).bit_length()])}"
    kept = find_derived(scorer.folder, kind)
    if kept is not None:
        return read_json(kept)
    shares = _measured(scorer, _sample(scorer))
    with suppress(OSError):  # A store that cannot be written to does not change, and gives the same shares again.
        write_derived(scorer.folder, kind, lambda path: path.write_text(json.dumps(shares)))
    return shares


def _sample(scorer: Scorer) -> Array:
    return cut.keys_in_all(scorer.features.values())[:_SAMPLE_VIDEOS]


def _measured(scorer: Scorer, keys: Array) -> dict[str, float]:
    """Put the features' scores on one scale, and trust an unmeasured one as far as it agrees with the first."""
    if not len(keys):
        return dict.fromkeys(scorer.shares, 1 / len(scorer.shares))
    shares, anchor = {}, None
    for name, feature in scorer.features.items():
        bank = scorer.sides[name].encode(scorer.bank, keep=True).astype(np.float32)
        scores = unit(cut.pooled(feature, cut.whole(keys))) @ bank.T
        scores -= scores.mean(1, keepdims=True)
        # What is left once each video's and each query's own level are gone is the matching itself.
        matching = unit((scores - scores.mean(0) if len(keys) > 2 else scores).ravel())
        anchor = matching if anchor is None else anchor
        trust = float(np.clip(anchor @ matching / _FULL_AGREEMENT, 0.1, 1)) ** 3
        if feature.identity.encoder in STRENGTHS:
            trust = 1.0  # In a few videos, or in unusual ones, two good encoders may well disagree.
        shares[name] = trust * STRENGTHS.get(feature.identity.encoder, 1.0) / max(float(scores.std()), 1e-6)
    return {name: round(share / sum(shares.values()), 6) for name, share in shares.items()}
