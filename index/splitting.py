"""Which videos share a partition: those that arrived together, up to a size.

So a partition is built from a few shards, read from end to end, and new videos touch only the last.
"""

import math
from dataclasses import replace

import numpy as np

from reelseek.core.arrays import Array, distinct
from reelseek.core.errors import ReelseekError
from reelseek.index.corpus import Corpus
from reelseek.index.partition import Partition, Settings


def split(segments: Array, settings: Settings) -> list[Array]:
    """The sorted keys of each of the fewest equal partitions that hold these segments. No video is divided."""
    if not len(segments):
        return []
    keys, count = segments["key"], math.ceil(len(segments) / settings.partition_size)
    firsts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
    edges = firsts.searchsorted(np.arange(1, count) * len(segments) / count)
    return [distinct(each) for each in np.split(keys[firsts], edges) if len(each)]


def has_room(partition: Partition, segments: int, settings: Settings) -> bool:
    return not segments or partition.size + segments <= settings.partition_size


def settings_for(segments: int, settings: Settings) -> Settings:
    """For a later partition. The user's factory string was meant for a full one, and may not fit a few videos."""
    is_small = segments < settings.partition_size // 8
    return replace(settings, factory=None) if is_small and settings.factory != "Flat" else settings


def no_videos(corpus: Corpus) -> ReelseekError:
    return ReelseekError(f"No video in the store has {' and '.join(corpus.feature_names)}.")
