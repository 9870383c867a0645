"""What a store remembers of its sources: which they are, and what scans passed over or missed."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Container, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike, read_json, write_json
from reelseek.core.places import is_remote, real_path
from reelseek.store.shard import Video
from reelseek.store.store import Store

Checksums = dict[tuple[str, int, int], int]
"""By a file's path, size and ``mtime_ns``."""


@dataclass(frozen=True, slots=True)
class PassedOver:
    """A file that a scan did not take, or a folder that stands for several of its files."""

    path: str
    reason: str
    files: int = 1


def count_by_reason(passed_over: Sequence[PassedOver]) -> dict[str, int]:
    counts = Counter[str]()
    for each in passed_over:
        counts[each.reason] += each.files
    return dict(counts.most_common())


def absolute_source(path: PathLike) -> str:
    """How a source is remembered. A link keeps its own name, from which ids are made."""
    if is_remote(path):
        return real_path(path)
    given = Path(path).expanduser().absolute()
    return str(given.resolve() if given.name == ".." else given.parent.resolve() / given.name)


def lies_in(path: str, sources: Collection[str]) -> bool:
    """Whether a path is one of some sources, or below one."""
    while path not in sources:
        parent = os.path.dirname(path)  # noqa: PTH120 - pathlib is slow on a whole library
        if parent == path:
            return False
        path = parent
    return True


def _read_rows(store: Store, name: str, kinds: tuple[type, ...]) -> list[Any]:
    file = store.library_file(name)
    rows = read_json(file) if file.exists() else []
    if not isinstance(rows, list) or any(not isinstance(row, list) or tuple(map(type, row)) != kinds for row in rows):
        raise ReelseekError(f"'{file}' is not as reelseek wrote it. Restore or delete it.")
    return rows


def read_sources(store: Store) -> list[str]:
    """The absolute paths given to ``extract``, outer folders first."""
    return [source for [source] in _read_rows(store, "sources", (str,))]


def change_sources(store: Store, *, add: Collection[str] = (), drop: Collection[str] = ()) -> None:
    with store.lock("library"):
        before = read_sources(store)
        after = sorted({*before, *add} - {*drop})
        if after != before:
            write_json(store.library_file("sources"), [[source] for source in after])
    if drop:
        record_passed_over(store, drop, [])


def read_passed_over(store: Store) -> list[PassedOver]:
    return [PassedOver(*row) for row in _read_rows(store, "passed_over", (str, str, int))]


def record_passed_over(
    store: Store, scanned: Collection[str], passed_over: Sequence[PassedOver], share: Callable[[str], bool] = bool
) -> None:
    """Replace what is on record for the sources that were scanned, as far as its paths are in a ``share``."""
    real = {real_path(source) for source in scanned}
    with store.lock("library"):
        before = read_passed_over(store)
        kept = (each for each in before if not (lies_in(each.path, real) and share(each.path)))
        after = sorted({*passed_over, *kept}, key=astuple)
        if after != before:
            write_json(store.library_file("passed_over"), list(map(astuple, after)))


def is_missing(store: Store, video: Video) -> bool:
    """Whether a video's file is gone. For an object, as of the last scan: a search must not wait for a bucket."""
    if not is_remote(video.path):
        return video.is_gone
    file = store.library_file("missing_objects")
    stamp = "missing objects", file.stat().st_mtime_ns if file.exists() else 0
    if stamp not in store.warm:
        store.warm[stamp] = _missing_objects(store)
    return video.path in store.warm[stamp]


def _missing_objects(store: Store) -> set[str]:
    return {address for [address] in _read_rows(store, "missing_objects", (str,))}


def record_missing_objects(store: Store, *, gone: Collection[str], found: Container[str]) -> None:
    with store.lock("library"):
        before = _missing_objects(store)
        after = {address for address in before if address not in found} | set(filter(is_remote, gone))
        if after != before:
            write_json(store.library_file("missing_objects"), [[address] for address in sorted(after)])


def read_checksums(store: Store) -> Checksums:
    """Those of files that have no entry to hold them, such as copies, which would otherwise be read at every run."""
    rows = _read_rows(store, "checksums", (str, int, int, int))
    return {(path, size, mtime_ns): checksum for path, size, mtime_ns, checksum in rows}


def write_checksums(store: Store, checksums: Checksums, with_entries: Collection[str]) -> None:
    newest = {stamp[0]: [*stamp, checksum] for stamp, checksum in checksums.items() if stamp[0] not in with_entries}
    rows = list(newest.values())
    if rows != _read_rows(store, "checksums", (str, int, int, int)):
        write_json(store.library_file("checksums"), rows)
