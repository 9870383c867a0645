"""Following sources as their files come, change and go."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from threading import Event

from reelseek.core.hardware import Hardware
from reelseek.core.places import is_remote
from reelseek.core.s3 import Unreachable
from reelseek.extract.extraction import Extraction, ExtractOptions
from reelseek.extract.found import Found, Survey
from reelseek.extract.library import Sources, update
from reelseek.extract.outcome import Outcome
from reelseek.store.store import Store
from reelseek.store.summary import Problem

SETTLE_SECONDS = 5.0
"""A file has finished copying once its size and time have stayed the same for this long."""

BUCKET_SECONDS = 60.0
"""A bucket reports no changes, so it is listed again after this long."""

_RESCAN_SECONDS = 300.0
"""Network disks report no changes, and an unplugged disk comes back unannounced."""


def watch(
    open_store: Callable[[], Store], sources: Sources, options: ExtractOptions, hardware: Hardware, stop: Event
) -> Iterator[Outcome]:
    """Gives the outcome of the first update, and of each later one that has news. Bad arguments are refused at once."""
    sources.scan()
    extraction = Extraction(open_store(), options, hardware)
    sources.remember(extraction.store)
    return _updates(extraction, sources, stop)


def _updates(extraction: Extraction, sources: Sources, stop: Event) -> Iterator[Outcome]:
    first_seen: dict[Found, float] = {}
    updated_with: set[Found] | None = None
    while not stop.is_set():
        waiting = False
        for has_changed in _ticks(sources, extraction.store.root, stop):
            if not (has_changed or waiting):
                continue
            try:
                scan, now = sources.scan(), time.monotonic()
            except Unreachable as error:
                _will_try_again(error)
                continue
            first_seen = {file: first_seen.get(file, now) for file in scan}
            # An object appears only once it is whole.
            settled = [file for file in scan if is_remote(file.path) or now - first_seen[file] >= SETTLE_SECONDS]
            waiting = len(settled) < len(scan)
            has_new_files = not set(settled) <= (updated_with or set())
            # While files are settling, one that has gone may only have been renamed.
            if set(settled) == updated_with or (waiting and not has_new_files):
                continue
            try:
                outcome = update(extraction, sources, Survey(settled, scan.passed_over))
            except Unreachable as error:
                _will_try_again(error)
                continue
            if updated_with is None or outcome.done or outcome.failed or outcome.moved or outcome.missing:
                yield outcome
            # What could not be fetched is tried again at the next scan.
            unfetched = {each.path for each in outcome.problems if _is_unfetched(extraction.store, each)}
            updated_with = {file for file in settled if file.path not in unfetched}
            # From here on a source may go for a while, and what failed is not tried over and over.
            sources = replace(sources, are_remembered=True)
            extraction.options = replace(extraction.options, retry=False)


def _will_try_again(error: Unreachable) -> None:
    logging.getLogger("reelseek").warning("%s The next scan tries again.", error)


def _is_unfetched(store: Store, problem: Problem) -> bool:
    entries = (feature.get(problem.video_id) for feature in store.all_features())
    is_settled = any(entry and entry.cause == problem.cause and not entry.video.is_unread for entry in entries)
    return is_remote(problem.path) and not is_settled


def _ticks(sources: Sources, store_root: Path, stop: Event) -> Iterator[bool]:
    """Until the next rescan is due, say now and then whether the sources may have changed. At first they may."""
    import watchfiles

    has_bucket = any(map(is_remote, sources.paths))
    present = [path for path in sources.paths if not is_remote(path) and Path(path).exists()]
    if not present:
        yield True
        stop.wait(BUCKET_SECONDS if has_bucket else SETTLE_SECONDS)
        return
    started, is_first = time.monotonic(), True
    for changes in watchfiles.watch(
        *present,
        watch_filter=lambda _, path: not Path(path).is_relative_to(store_root),
        stop_event=stop,
        rust_timeout=round(1000 * SETTLE_SECONDS / 2),
        yield_on_timeout=True,
        ignore_permission_denied=True,
    ):
        yield is_first or bool(changes)
        is_first = False
        if time.monotonic() - started > (BUCKET_SECONDS if has_bucket else _RESCAN_SECONDS):
            return
