"""Files that appear whole or not at all, and the digests that name them."""

import hashlib
import json
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Literal, Protocol

from reelseek.core.errors import ReelseekError

PathLike = str | os.PathLike[str]
UNFINISHED_SUFFIX = ".writing"
SAMPLED_WHOLE_BYTES = 16 * 16384
"""Up to this size, a fingerprint's samples cover the file."""


class Readable(Protocol):
    """A ``Path``, or an object in a bucket."""

    def stat(self) -> Any: ...
    def open(self, mode: Literal["rb"], /) -> BinaryIO: ...


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write; it becomes ``path`` once the block ends and the bytes are on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".{secrets.token_hex(8)}{UNFINISHED_SUFFIX}")
    try:
        yield aside
        _sync(aside, os.O_RDWR)
        aside.replace(path)
        if os.name == "posix":
            _sync(path.parent, os.O_RDONLY)
    except OSError as error:
        # A failed write names no file, and the name of the one aside would mean nothing to the user.
        if error.errno and error.filename in (None, str(aside)):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise
    finally:
        with suppress(OSError):
            aside.unlink()


def refuse_to_replace(path: Path, *, overwrite: bool) -> None:
    """Call before the work whose result goes to a path that the user chose."""
    if path.is_dir():
        raise ReelseekError(f"'{path}' is a folder. Give the name of a file.")
    if path.exists() and not overwrite:
        raise ReelseekError(f"'{path}' already exists. Choose another name, or add --overwrite.")


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with atomic(path) as aside:
        aside.write_bytes(content)


def write_json(path: Path, value: object) -> None:
    write_bytes(path, json.dumps(value, indent=1).encode() + b"\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ReelseekError(f"'{path}' is not valid JSON: {error}.") from error


def stats_of(paths: Iterable[Path]) -> dict[Path, os.stat_result]:
    """Leaves out files that someone else has renamed or deleted since they were listed."""
    stats = {}
    for path in paths:
        with suppress(FileNotFoundError):
            stats[path] = path.stat()
    return stats


def digest(value: object) -> str:
    """A short, stable name for a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def hash64(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little")


def sampled_spans(size: int) -> list[tuple[int, int]]:
    """The bytes that a fingerprint reads."""
    starts = (max(size - 16384, 0) * part // 15 for part in range(16))
    return [(start, start + 16384) for start in starts]


def fingerprint(path: Readable) -> int:
    """Recognise a file wherever it moves, from its size and 16 evenly spread samples of 16 KiB."""
    size = path.stat().st_size
    samples = [str(size).encode()]
    with path.open("rb") as file:
        for start, end in sampled_spans(size):
            file.seek(start)
            samples.append(file.read(end - start))
    return hash64(b"".join(samples))


def checksum(paths: Iterable[Readable], tick: Callable[[], None] = lambda: None) -> int:
    """64 bits that any edit of the files changes. ``tick`` is called after each few megabytes."""
    import xxhash

    state = xxhash.xxh3_64()
    for path in paths:
        with path.open("rb") as file:
            for block in iter(partial(file.read, 4 << 20), b""):
                state.update(block)
                tick()
    return state.intdigest()


def cache_folder() -> Path:
    """Where to keep what can be computed again: compiled encoders and encoded query banks."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "reelseek"
    return Path(os.environ.get("REELSEEK_CACHE") or default)


def checked_name(kind: str, name: str) -> str:
    """A name that is safe as a folder's name."""
    if not re.fullmatch(r"\w[\w.+-]{0,99}", name):
        raise ReelseekError(f"'{name}' cannot name a {kind}: use letters, digits and _ . + - only.")
    return name
