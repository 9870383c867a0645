"""One thread answers text queries, a batch at a time, while another follows the store."""

import logging
import queue
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field

import torch

from reelseek.api.collection import Collection
from reelseek.core.errors import ReelseekError
from reelseek.core.hardware import core_count
from reelseek.search.filters import Filter
from reelseek.search.hits import Hit
from reelseek.search.searcher import Searcher

_FOLLOW_EVERY_SECONDS = 0.5
_LARGEST_BATCH = 32


@dataclass(frozen=True)
class Query:
    text: str
    k: int
    where: Filter
    all_moments: bool
    answer: Future[list[Hit]] = field(default_factory=Future)


class LiveSearch:
    """Queries never wait for an index to be updated: they use the last one until the next is ready."""

    def __init__(self, videos: Collection, model: str | None) -> None:
        self._videos, self._model = videos, model
        self._current: Searcher | ReelseekError = ReelseekError("The server is starting.")
        self._waiting: queue.SimpleQueue[Query | None] = queue.SimpleQueue()
        self._stopped = threading.Event()
        self._renew()
        if model and isinstance(self._current, ReelseekError):
            raise self._current
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._answer, self._follow)]
        for thread in self._threads:
            thread.start()
        self.submit(Query("warm up", 1, Filter(), False)).exception()

    @property
    def searcher(self) -> Searcher:
        if isinstance(current := self._current, ReelseekError):
            raise ReelseekError(str(current))
        return current

    def submit(self, query: Query) -> Future[list[Hit]]:
        self._waiting.put(query)
        return query.answer

    def stop(self) -> None:
        self._stopped.set()
        self._waiting.put(None)
        for thread in self._threads:
            thread.join(5)

    def _renew(self) -> None:
        try:
            self._current = self._videos.searcher(model=self._model)
        except ReelseekError as error:
            self._current = error

    def _follow(self) -> None:
        while not self._stopped.wait(_FOLLOW_EVERY_SECONDS):
            try:
                self._renew()
            except OSError as error:
                logging.getLogger("reelseek").warning("The index is behind the store: %s", error)

    def _answer(self) -> None:
        while not self._stopped.is_set():
            taken = [self._waiting.get()]
            while len(taken) < _LARGEST_BATCH and not self._waiting.empty():
                taken.append(self._waiting.get())
            if batch := [query for query in taken if query and query.answer.set_running_or_notify_cancel()]:
                self._answer_batch(batch)

    def _answer_batch(self, batch: list[Query]) -> None:
        # A queue means that the cores are in demand, and threads that wait on each other then stall for seconds.
        torch.set_num_threads(core_count() if len(batch) == 1 else max(core_count() // 2, 1))
        try:
            searcher = self.searcher
            vectors = searcher.encode([query.text for query in batch])
        except Exception as error:
            for query in batch:
                query.answer.set_exception(error)
            return
        for query, vector in zip(batch, vectors, strict=True):
            try:
                query.answer.set_result(
                    searcher.hits(query.text, vector, query.k, query.where, all_moments=query.all_moments)
                )
            except Exception as error:
                query.answer.set_exception(error)
