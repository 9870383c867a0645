"""What many small shards cost the commands that open a store."""

from pathlib import Path
from typing import Any

import numpy as np

from reelseek.benchmarks.processes import reelseek, scratch_folder
from reelseek.benchmarks.speed.collections import blend_into
from reelseek.store.shard import write_shard
from reelseek.store.store import Store


def shards(store: Path, count: int = 3000, repeats: int = 5) -> list[dict[str, Any]]:
    """Cold `info` and `search` on the same videos in one shard and in a shard each, blended from a CLIP store."""
    with scratch_folder() as scratch:
        one, many = (Store(scratch / name, create=True) for name in ("one", "many"))
        blend_into(one, Store(store), "clip", count)
        feature = one.feature("clip")
        many.define("clip", feature.identity)
        for entry in map(feature.entry, range(count)):
            write_shard(many.feature_folder("clip"), [entry], feature.identity.dim)
        rows = []
        for command in (["info"], ["search", "a dog catches a frisbee"]):
            # The stores take turns. The first round builds the index, and is not counted.
            rounds = [
                [reelseek(*command, "--store", each.root).seconds for each in (one, many)] for _ in range(repeats + 1)
            ]
            few, lots = np.median(rounds[1:], axis=0).tolist()
            rows.append({"command": command[0], "one_shard_s": few, "many_shards_s": lots, "extra_s": lots - few})
    return rows


COMMANDS = (shards,)
