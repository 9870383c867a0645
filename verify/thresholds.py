"""Refitting the verdict's threshold to a user's own labelled pairs."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from reelseek.core.errors import ReelseekError
from reelseek.core.files import write_json
from reelseek.core.metrics import best_threshold
from reelseek.store.store import Store
from reelseek.verify.pair_lists import read_pair_list
from reelseek.verify.verdict import Threshold
from reelseek.verify.verifier import DEFAULT_THRESHOLD, Verifier


def refit(store: Store, verifier: Verifier, path: Path) -> Threshold:
    pairs, answers = read_pair_list(path)
    if set(answers) != {True, False}:
        raise ReelseekError(f"'{path}' must say of every pair whether it is the same, and hold both kinds.")
    if verifier.network is None:
        verifier = replace(verifier, threshold=DEFAULT_THRESHOLD)  # An earlier fit may be of another measure.
    entries, places = verifier.gather(pairs)
    distances, same = verifier.distances(verifier.encode(entries), places), np.array(answers)
    value = best_threshold(distances, same)
    threshold = Threshold(
        value,
        f"{len(pairs):,} pairs from {path.name}, {np.mean((distances <= value) == same):.0%} of them judged right",
        verifier.threshold.measure,
    )
    write_json(store.threshold_file(verifier.version), asdict(threshold))
    return threshold
