"""Refitting the verdict's threshold to a user's own labelled pairs."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from reelseek.core.errors import ReelseekError
from reelseek.core.files import write_json
from reelseek.core.metrics import best_threshold
from reelseek.store.store import Store
from reelseek.verify.pair_lists import read_pair_list
from reelseek.verify.verifier import Threshold, Verifier, threshold_file


def refit(store: Store, verifier: Verifier, path: Path) -> Threshold:
    pairs, answers = read_pair_list(path)
    if set(answers) != {True, False}:
        raise ReelseekError(f"'{path}' must say of every pair whether it is the same, and hold both kinds.")
    entries, places = verifier.gather(pairs)
    distances, same = verifier.distances(verifier.encode(entries), places), np.array(answers)
    value = best_threshold(distances, same)
    threshold = Threshold(
        value,
        f"{len(pairs):,} pairs from {path.name}, {np.mean((distances <= value) == same):.0%} of them judged right",
    )
    write_json(threshold_file(store, verifier.version), asdict(threshold))
    return threshold
