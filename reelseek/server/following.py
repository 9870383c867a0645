"""A thread that keeps a server's indexes up with the store, so that no query waits for them."""

import logging
import threading

from reelseek.core.errors import ReelseekError, first_line
from reelseek.search.options import SearchOptions
from reelseek.search.searcher import Searcher

_EVERY_SECONDS = 0.5


class Follower:
    """``trouble`` says why the indexes are behind the store, while they are. They serve on meanwhile."""

    def __init__(self, searcher: Searcher, model: str | None) -> None:
        self._searcher, self.trouble = searcher, ""
        try:
            searcher.by_text(["warm up"], SearchOptions(k=1, model=model))
        except ReelseekError:
            # A store that is still empty may fill, and until then each query gets the reason.
            if model:
                raise
        searcher.follows = True
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join(5)
        self._searcher.follows = False

    def _follow(self) -> None:
        while not self._stopped.wait(_EVERY_SECONDS):
            trouble = ""
            try:
                self._searcher.renew()
            except Exception as error:
                trouble = first_line(error)
            if trouble and trouble != self.trouble:
                logging.getLogger("reelseek").warning("The index is behind the store: %s", trouble)
            self.trouble = trouble
