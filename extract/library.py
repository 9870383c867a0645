"""Keeping a store up to date with the sources that it remembers."""

import logging
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from reelseek.core.consent import give_consent, lacking_consent
from reelseek.core.errors import ReelseekError, abridge
from reelseek.core.files import PathLike
from reelseek.core.hardware import Hardware
from reelseek.core.places import accept_named, gone_among, is_remote, real_path
from reelseek.core.s3 import Unreachable
from reelseek.extract.extraction import Extraction, ExtractOptions
from reelseek.extract.found import EVERYTHING, Share, Survey
from reelseek.extract.outcome import Outcome
from reelseek.extract.planning import unseen_videos
from reelseek.extract.sources import survey
from reelseek.store.compaction import tidy
from reelseek.store.library import (
    absolute_source,
    change_sources,
    count_by_reason,
    read_sources,
    record_missing_objects,
    record_passed_over,
)
from reelseek.store.store import Store

_CONSENT = "source "


@dataclass(frozen=True)
class Sources:
    """Absolute paths and addresses: those that the user has just given, or else those remembered."""

    paths: list[str]
    are_remembered: bool = False

    @classmethod
    def of(cls, given: PathLike | Iterable[PathLike] | None, store_root: Path) -> "Sources":
        if given is None:
            return cls._remembered(Store(store_root))
        paths = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        for path in paths:
            if not isinstance(path, str | os.PathLike):
                raise ReelseekError(f"A source is the path of a video, a folder or a list, not {type(path).__name__}.")
            accept_named(path)
        return cls([absolute_source(path) for path in paths])

    @classmethod
    def _remembered(cls, store: Store) -> "Sources":
        """A store may be someone else's, so only the sources that this user has named are read."""
        paths = read_sources(store)
        if not paths:
            raise ReelseekError(f"The store remembers no sources. Name them once: {store.command('extract VIDEOS')}.")
        unnamed = [each.removeprefix(_CONSENT) for each in lacking_consent(_CONSENT + path for path in paths)]
        if unnamed:
            message = (
                f"The store lists sources that you have not named on this machine: {abridge(unnamed)}. "
                f"To have one read, name it once: {store.command('extract SOURCE')}."
            )
            if len(unnamed) == len(paths):
                raise ReelseekError(message)
            logging.getLogger("reelseek").warning("%s", message)
        return cls(sorted({*paths} - {*unnamed}), are_remembered=True)

    def remember(self, store: Store) -> None:
        give_consent(_CONSENT + path for path in self.paths)
        change_sources(store, add=self.paths)

    def scan(self, share: Share = EVERYTHING) -> Survey:
        """A remembered source may be on an unplugged disk. A bucket that gives no listing is an error."""
        return survey(self.paths, lenient=self.are_remembered, share=share)


def extract(open_store: Callable[[], Store], sources: Sources, options: ExtractOptions, hardware: Hardware) -> Outcome:
    """``open_store`` is called only once the sources have been read, so that a typing error makes no store."""
    scan = sources.scan(options.share)
    if not sources.are_remembered:
        scan.require_videos(sources.paths)
    extraction = Extraction(open_store(), options, hardware)
    sources.remember(extraction.store)
    return update(extraction, sources, scan)


def update(extraction: Extraction, sources: Sources, scan: Survey) -> Outcome:
    """Extract what a scan of the sources found, and report the files that have gone from them."""
    store, real = extraction.store, {real_path(path) for path in sources.paths}
    outcome, planned = extraction.run(scan, named=() if sources.are_remembered else real)
    missing = list(planned.dangling)
    for videos in unseen_videos(store, scan, None if sources.are_remembered else real):
        gone = _gone(video.path for video in videos)
        missing += [video for video in videos if video.path in gone]
    record_missing_objects(store, gone=[video.path for video in missing], found=scan)
    outcome.missing_videos = sorted(video.id for video in missing)
    outcome.missing = len(outcome.missing_videos)
    passed_over = [*scan.passed_over, *planned.passed_over]
    outcome.passed_over = count_by_reason(passed_over)
    record_passed_over(store, sources.paths, passed_over, scan.share.has)
    # The other shares of a job array may have shards mapped over NFS, where deleting one would crash them.
    if scan.share.parts == 1:
        tidy(store)
    return outcome


def _gone(paths: Iterable[str]) -> set[str]:
    """The work is done by now, and a bucket that is no source any more need not answer."""
    paths = list(paths)
    try:
        return gone_among(paths)
    except (Unreachable, PermissionError) as error:
        logging.getLogger("reelseek").warning("Could not tell which objects are missing: %s", error)
        return gone_among(path for path in paths if not is_remote(path))
