"""Where a video is: at a path on disk, or at an ``s3://`` address. Stores and scans hold either as text."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeGuard

from reelseek.core import s3
from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike
from reelseek.core.objects import S3Object

File = Path | S3Object

REQUESTS_AT_ONCE = 16
_ANY_ADDRESS = re.compile(r"([a-zA-Z][a-zA-Z0-9+]+)://")
_LAST_LETTER = "\U0010ffff"


def is_remote(path: PathLike) -> bool:
    return isinstance(path, str) and path.startswith(s3.SCHEME)


def file_at(path: str) -> File:
    """The one way from a stored or scanned path to something that can be opened."""
    return S3Object(path) if is_remote(path) else Path(path)


def is_folder(file: File) -> TypeGuard[Path]:
    """Only on a disk is a folder of frames a video."""
    return file.is_dir()


def real_path(path: PathLike) -> str:
    """How scans and stores spell it."""
    return str(path).rstrip("/") if is_remote(path) else os.path.realpath(Path(path).expanduser())


def accept_named(name: PathLike) -> None:
    """Call on whatever the user gives as a video or source. Its bucket, if it has one, may be read from then on."""
    if is_remote(name):
        s3.trust_bucket(str(name))
    elif scheme := _ANY_ADDRESS.match(os.fspath(name)):
        # The rest is not repeated, since it may hold a password or a signature.
        raise ReelseekError(f"Cannot read {scheme[1]}:// addresses. Give a path on disk, or s3://BUCKET/PREFIX.")


def without_query(address: str) -> str:
    """For a message about an address that leads nowhere: what follows a ``?`` may have been meant as a signature."""
    return re.sub(r"\?.*", "?...", address, flags=re.DOTALL) if is_remote(address) else address


def gone_among(paths: Iterable[str]) -> set[str]:
    """Those that are certainly not there now. A bucket that the user has not named is not asked."""
    gone, addresses = set(), defaultdict(list)
    for path in paths:
        if is_remote(path):
            addresses[path.removeprefix(s3.SCHEME).partition("/")[0]].append(path)
        elif path and not os.path.exists(path):  # noqa: PTH110 - pathlib is slow on a whole library
            gone.add(path)
    asked = {address for each in addresses.values() if s3.is_trusted(each[0]) for address in each}
    return gone | (asked - look_up(asked).keys()) if asked else gone


def look_up(addresses: Collection[str], beside: Callable[[str], bool] = lambda address: False) -> dict[str, s3.Stat]:
    """Those of some objects that exist, from as few requests as may be.

    Args:
        beside: Picks others to give too, from among those whose names begin like one of them.
    """
    by_folder = defaultdict(set)
    for address in addresses:
        by_folder[address.rpartition("/")[0]].add(address)
    found: dict[str, s3.Stat] = {}
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        for listed in pool.map(partial(_listed_near, beside), by_folder, by_folder.values()):
            found |= listed
        # Servers differ in their order of keys, so a page's silence proves nothing.
        unlisted = [S3Object(address) for address in addresses if address not in found]
        answers = zip(unlisted, pool.map(S3Object.exists, unlisted), strict=True)
        return found | {str(each): each.stat() for each, exists in answers if exists}


def _listed_near(beside: Callable[[str], bool], folder: str, addresses: Collection[str]) -> dict[str, s3.Stat]:
    found, listed_up_to = dict[str, s3.Stat](), ""
    stems = (f"{folder}/{S3Object(address).stem}" for address in addresses)
    for stem in sorted(stems):
        if stem + _LAST_LETTER > listed_up_to:
            try:
                page = s3.page_after(folder, stem)
            except PermissionError:
                break  # Objects may be readable where listing is not allowed.
            found |= {address: stat for address, stat in page.items() if address in addresses or beside(address)}
            listed_up_to = max(page) if len(page) >= s3.PAGE_KEYS else _LAST_LETTER
    return found
