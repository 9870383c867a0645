"""Lists and tables that name videos, by path or by ``s3://`` address."""

import os
import unicodedata
from pathlib import Path
from typing import Literal

from reelseek.core.errors import ReelseekError, abridge
from reelseek.core.names import VIDEO_SUFFIXES, suffix_of
from reelseek.core.places import accept_named, is_remote, without_query
from reelseek.core.s3 import SCHEME
from reelseek.core.tables import read_list
from reelseek.extract.bucket_scan import objects_named
from reelseek.extract.found import Found

LIST_SUFFIXES = ("txt", "lst", "list", "csv", "tsv", "json", "jsonl", "ndjson", "parquet", "xlsx")
_PATH_HEADINGS = ("video_path", "file_path", "paths", "file", "filename", "video", "videos", "FullName")
_ACCENT_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")


def listed_path(listing: Path, entry: str) -> Path | None:
    """The file that a list means, if it exists: relative to the list's folder, or else to the working directory."""
    typed = [os.path.expanduser(text) for text in (entry, entry.replace("\\", "/"))]  # noqa: PTH111
    # A Mac's disks and its editors differ in whether an accent is a character of its own.
    spellings = dict.fromkeys(
        [*typed, *(unicodedata.normalize(form, text) for text in typed for form in _ACCENT_FORMS)]
    )
    places = (base / path for path in spellings for base in (listing.parent, Path()))
    return next((place for place in places if os.path.exists(place)), None)  # noqa: PTH110


def listed_videos(listing: Path, lenient: bool) -> tuple[list[tuple[str, Path]], list[Found]]:
    """The name and path of each entry on disk, and the objects among the entries."""

    def is_entry(line: str) -> bool:
        return (is_remote(line) and suffix_of(line) in VIDEO_SUFFIXES) or listed_path(listing, line) is not None

    paths, addresses, missing = list[Path](), list[str](), list[str]()
    for entry in read_list(listing, "path", _PATH_HEADINGS, is_entry):
        accept_named(entry)
        if is_remote(entry):
            addresses.append(entry)
        elif path := listed_path(listing, entry):
            paths.append(Path(os.path.abspath(path)))  # noqa: PTH100
        elif entry.startswith("#"):
            continue  # A comment, since no file has that name.
        elif paths or addresses or missing or "/" in entry or suffix_of(entry) in VIDEO_SUFFIXES:
            missing.append(entry)  # Anything else before the first path is a title.
    shared = max(os.path.commonprefix(addresses).rfind("/") + 1, len(SCHEME))  # noqa: RUF071 - cut at a slash
    objects = objects_named({address: address[shared:] for address in addresses})
    missing += map(without_query, sorted({*addresses} - {found.path for found in objects}))
    if missing and not lenient:
        raise ReelseekError(f"'{listing}' lists paths that do not exist: {abridge(missing)}.")
    root = os.path.commonpath([path.parent for path in paths]) if paths else ""
    return [(path.relative_to(root).as_posix(), path) for path in paths], objects
