"""The first stage of a search: the best rows of all partitions for one query, with their true scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from reelseek.core.arrays import Array, among, ranks_in_groups, slices
from reelseek.index.codes import Found, Request
from reelseek.index.corpus import ROW, Corpus, with_last_column
from reelseek.index.gaps import note_gap
from reelseek.index.layer import Layer
from reelseek.index.recall import Effort, joint_fetch
from reelseek.index.saved import Index

_ROWS_A_CHUNK = 8192
# Rows this few are quicker scored one by one than looked for.
_SCAN_UP_TO_ROWS = 1024
# Rough scores may put a video's best row a few places down among its own.
_ROUGH_ROWS_A_VIDEO = 4

Scored = tuple[Array, Array]
"""Table rows and their scores, best first."""


@dataclass(frozen=True)
class _Part:
    """The rows of a layer that a search may find: all, if ``allowed`` is ``None``."""

    layer: Layer
    effort: Effort
    allowed: Array | None

    @cached_property
    def count(self) -> int:
        return len(self.layer.rows) if self.allowed is None else int(np.count_nonzero(self.allowed))

    @cached_property
    def bitmap(self) -> Array | None:
        return None if self.allowed is None else np.packbits(self.allowed, bitorder="little")

    @property
    def is_flat(self) -> bool:
        return self.layer.codes.shape.is_flat

    @property
    def probes(self) -> int:
        """A filter leaves fewer rows in each list, so more lists are needed for the same recall."""
        return round(self.effort.probes * len(self.layer.rows) / max(self.count, 1))

    def only(self, mask: Array) -> "_Part":
        return replace(self, allowed=mask if self.allowed is None else mask & self.allowed)


def best_first(found: Sequence[Scored]) -> Scored:
    rows = np.concatenate([np.empty(0, ROW), *(rows for rows, _ in found)])
    scores = np.concatenate([np.empty(0, np.float32), *(scores for _, scores in found)])
    order = np.lexsort((rows["key"], -scores))
    return rows[order], scores[order]


class Lookup:
    """Searches an index, or with ``keys`` only those videos' rows. ``exact`` scores every row from the corpus."""

    def __init__(
        self, corpus: Corpus, index: Index, keys: Array | None = None, *, exact: bool = False, gpu: int | None = None
    ) -> None:
        self._corpus, self._gpu, self._is_split = corpus, gpu, len(index.partitions) > 1
        self._fetch = joint_fetch([partition.effort for partition in index.partitions])
        parts = [_Part(partition.base, partition.effort, partition.alive) for partition in index.partitions]
        parts += [_Part(partition.recent, Effort(), None) for partition in index.partitions if partition.recent]
        if keys is not None:
            is_wanted = among(keys)
            parts = [part.only(is_wanted(part.layer.rows["key"])) for part in parts]
        self._parts, self.rows = parts, sum(part.count for part in parts)
        self._scanned, self._searched = list[_Part](), list[_Part]()
        for part in filter(lambda part: part.count, parts):
            is_scanned = not part.is_flat and (exact or part.count <= _SCAN_UP_TO_ROWS)
            (self._scanned if is_scanned else self._searched).append(part)

    def best(self, query: Array, count: int) -> Scored:
        """The best ``count`` segments."""
        wanted = [min(count, part.count) for part in self._searched]
        fetches = [least * part.effort.fetch for least, part in zip(wanted, self._searched, strict=True)]
        proposed = self._proposed(self._searched, query, fetches, at_least=wanted)
        rows, _ = self._rough(proposed)
        rescored = self._scored(rows[: count * self._fetch], query)
        rows, scores = best_first([rescored, *self._exact(proposed, query)])
        return rows[:count], scores[:count]

    def best_videos(self, query: Array, count: int) -> Scored:
        """The best segment of each of the best ``count`` videos, however many segments outrank it."""
        proposed = [self._best_of_videos(part, query, count) for part in self._searched]
        rows, _ = self._rough(proposed)
        leading = rows["key"][ranks_in_groups(rows["key"]) == 0][: count * self._fetch]
        rescored = self._scored(rows[np.isin(rows["key"], leading)], query)
        rows, scores = best_first([rescored, *self._exact(proposed, query)])
        firsts = np.flatnonzero(ranks_in_groups(rows["key"]) == 0)[:count]
        return rows[firsts], scores[firsts]

    def proposals(self, queries: Array, count: int) -> tuple[Array, Array]:
        """For many queries at once, ``(queries, rows)`` keys and rough scores, best first. Padding scores -inf."""
        keys, scores, folded = [], [], with_last_column(queries, 1.0)
        requests = [Request(folded, count, part.probes, part.bitmap, self._gpu) for part in self._parts]
        for part, found in zip(self._parts, self._answers(self._parts, requests), strict=True):
            if found is not None:
                keys.append(part.layer.rows["key"][found[1]])
                scores.append(np.where(found[1] >= 0, found[0], -np.inf))
        order = np.argsort(-np.hstack(scores), 1)[:, :count]
        return np.take_along_axis(np.hstack(keys), order, 1), np.take_along_axis(np.hstack(scores), order, 1)

    def _rough(self, proposed: Sequence[Found]) -> Scored:
        """What the approximate parts proposed, as one ranking, so that only the best of all are scored again."""
        pairs = zip(self._searched, proposed, strict=True)
        return best_first([(part.layer.rows[numbers], scores) for part, (scores, numbers) in pairs if not part.is_flat])

    def _exact(self, proposed: Sequence[Found], query: Array) -> list[Scored]:
        """What the other parts hold that may be among the best."""
        pairs = zip(self._searched, proposed, strict=True)
        found = [(part.layer.rows[numbers], scores) for part, (scores, numbers) in pairs if part.is_flat]
        for part in self._scanned:
            rows = part.layer.rows if part.allowed is None else part.layer.rows[part.allowed]
            found.append(self._scored(rows, query))
        return found

    def _best_of_videos(self, part: _Part, query: Array, count: int) -> Found:
        """Each round leaves out the videos found so far, so a long video cannot crowd out the others."""
        videos = part.layer.video_numbers
        wanted = count * min(part.effort.fetch, 2)
        fetch, seen = count * part.effort.fetch, np.zeros(videos[-1] + 1, bool)
        chosen, rough = [np.empty(0, int)], [np.empty(0, np.float32)]
        while part.count and np.count_nonzero(seen) < wanted:
            [(scores, numbers)] = self._proposed([part], query, [fetch], at_least=[1])
            if not len(numbers):
                break
            leading = ranks_in_groups(videos[numbers]) < _ROUGH_ROWS_A_VIDEO
            chosen.append(numbers[leading])
            rough.append(scores[leading])
            seen[videos[numbers]] = True
            part, fetch = part.only(~seen[videos]), min(2 * fetch, max(fetch, 4 * _ROWS_A_CHUNK))
        return np.concatenate(rough), np.concatenate(chosen)

    def _proposed(
        self, parts: Sequence[_Part], query: Array, fetches: Sequence[int], *, at_least: Sequence[int]
    ) -> list[Found]:
        """Each part's own scores and row numbers, best first, as flat arrays."""
        folded = with_last_column(query[None], 1.0)
        requests = [
            Request(folded, fetch, part.probes, part.bitmap, self._gpu)
            for part, fetch in zip(parts, fetches, strict=True)
        ]
        return list(map(self._enough, parts, requests, self._answers(parts, requests), at_least))

    def _enough(self, part: _Part, request: Request, found: Found | None, at_least: int) -> Found:
        """A part that has found too few rows tries harder."""
        while found is not None:
            scores, numbers = found
            real = numbers >= 0
            is_spent = request.count >= len(part.layer.rows) and request.probes >= part.layer.codes.shape.most_probes
            if real.sum() >= at_least or is_spent:
                return scores[real], numbers[real]
            request = replace(request, count=4 * request.count, probes=4 * request.probes)
            [found] = self._answers([part], [request])
        return np.empty(0, np.float32), np.empty(0, int)

    def _answers(self, parts: Sequence[_Part], requests: Sequence[Request]) -> list[Found | None]:
        """All parts search at once."""
        started = [
            part.layer.codes.start(request, beside_others=self._is_split)
            for part, request in zip(parts, requests, strict=True)
        ]
        answers = [wait() for wait in started]
        for part, found in zip(parts, answers, strict=True):
            if found is None:
                note_gap(part.layer)
        return answers

    def _scored(self, rows: Array, query: Array) -> Scored:
        scores = -rows["bias"]
        for part in slices(len(rows), _ROWS_A_CHUNK):
            scores[part] += np.einsum("rd,d->r", self._corpus.embed(rows[part]), query)
        return rows, scores
