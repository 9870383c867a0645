"""Among the videos most like an example, those that it was cut from, and where."""

import itertools
import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from reelseek.core.hardware import Hardware
from reelseek.core.places import file_at
from reelseek.extract.media.footage import Footage, header_of
from reelseek.extract.media.preview import side_by_side
from reelseek.extract.media.seeking import on_show
from reelseek.extract.on_demand import encode_pictures
from reelseek.extract.originals import Unavailable, original_of
from reelseek.extract.sampling import Sampling
from reelseek.search.copies import shared_by
from reelseek.search.corpus import StoredCorpus
from reelseek.search.hits import Moment
from reelseek.search.placement import PHASES, Placement, Rows, place
from reelseek.search.query import Query
from reelseek.search.small_frames import SmallFrames
from reelseek.store.feature import Feature
from reelseek.store.shard import Entry
from reelseek.store.store import Store

_DENSE_UP_TO_SECONDS = 12
_PICTURE_HEIGHT = 480
_LEAST_SCORE = 0.8
_LEAST_OVERLAP = 0.5
# These bound what a search costs where many videos are from the example's own camera.
_MOST_ROWS = 50_000
_MOST_READ = 8
_MOST_READ_IN_VAIN = 3
# A source's score is brought this many times nearer to 1, ahead of videos that only look alike.
_SOURCE_LEAD = 100


def sampled_densely(store: Store, feature: Feature, example: Entry, hardware: Hardware) -> Entry:
    """A short file with more rows. Where things move fast, rows half a second from the source's match few of them."""
    seconds = example.duration_seconds
    if not 1 < len(example.frames) < PHASES * seconds or seconds > _DENSE_UP_TO_SECONDS or _encodes_clips(feature):
        return example
    footage = Footage(file_at(example.video.path), _folder_fps(feature), seconds)
    shown = itertools.islice(on_show(footage, header_of(footage), 0, 1 / PHASES), math.ceil(PHASES * seconds))
    frames = encode_pictures(store, feature, [side_by_side(each, _PICTURE_HEIGHT) for each in shown], hardware)
    return replace(example, frames=frames, seconds=np.arange(len(frames)) / PHASES)


def _encodes_clips(feature: Feature) -> bool:
    return bool(feature.identity.framing.get("clip_frames"))


def _folder_fps(feature: Feature) -> float:
    return float(feature.identity.sampling.get("folder_fps", Sampling.folder_fps))


def sources_among(corpus: StoredCorpus, query: Query, example: Entry, moments: list[Moment]) -> list[Moment]:
    """Of videos' moments, best first, those that hold the example: each at its true start and length."""
    feature, phases = next(iter(corpus.features.values())), list(Rows.phases_of(example))
    start, end = query.own_span[0], example.duration_seconds
    alike = [moment for moment in moments if moment.score >= _LEAST_SCORE and moment.key != query.own_key]
    entries = map(feature.entry, feature.find(np.array([moment.key for moment in alike], np.uint64)).tolist())
    suspects: list[tuple[Moment, Entry, Placement]] = []
    rows_read = 0
    for moment, entry in zip(alike, entries, strict=True):
        if rows_read < _MOST_ROWS and len(entry.frames) and entry.duration_seconds > end - start - 1:
            rows_read += len(entry.frames)
            rows = Rows.of(entry)
            placement = max((place(phase, rows) for phase in phases), key=lambda each: each.merit)
            if placement.may_be_copy(_LEAST_OVERLAP):
                suspects.append((moment, entry, placement))
    suspects.sort(key=lambda suspect: -suspect[2].merit)
    sources, frames, in_vain = [], SmallFrames(), 0
    for moment, entry, placement in suspects[:_MOST_READ]:
        shared = shared_by(placement, _files(corpus.store, query, example, entry), frames, _LEAST_OVERLAP)
        # Any stretch of a still scene fits a moment that was picked from it, so there the whole scene is the hit.
        if shared.overlap >= _LEAST_OVERLAP and (shared.is_certain or math.isinf(query.own_span[1])):
            score = 1 - (1 - moment.score) / _SOURCE_LEAD if shared.is_certain else moment.score
            sources.append(Moment(moment.key, max(start + shared.shift_seconds, 0), end + shared.shift_seconds, score))
            continue
        in_vain += 1
        if in_vain == _MOST_READ_IN_VAIN:
            break
    return sources


def _files(store: Store, query: Query, example: Entry, source: Entry) -> tuple[Footage, Footage] | None:
    with suppress(Unavailable):
        longer = original_of(store, source.video.id)
        if query.own_key is not None:
            return original_of(store, example.video.id), longer
        return Footage(file_at(example.video.path), longer.folder_fps, example.duration_seconds), longer
    return None
