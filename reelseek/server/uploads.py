"""Uploads as temporary files."""

import re
import secrets
import shutil
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fastapi import UploadFile

from reelseek.core.errors import ReelseekError
from reelseek.core.names import suffix_of
from reelseek.extract.media.footage import Footage
from reelseek.extract.originals import measured

_MOST_KEPT = 16
_MOST_KEPT_BYTES = 4 << 30
_one_at_a_time = threading.Lock()


def _save(upload: UploadFile, folder: str, stem: str) -> Path:
    """Of a client's file name only a plain extension reaches the disk."""
    suffix = re.sub(r"\W", "", suffix_of(upload.filename or ""), flags=re.ASCII)[:5]
    path = Path(folder, f"{stem}.{suffix}")
    with path.open("wb") as file:
        shutil.copyfileobj(upload.file, file)
    return path


@contextmanager
def named_as_sent(names: Mapping[Path, str]) -> Iterator[None]:
    """Errors call each temporary file by the name that its sender gave it."""
    try:
        yield
    except ReelseekError as error:
        message = str(error)
        for path, name in names.items():
            message = message.replace(str(path), name).replace(path.name, name)
        raise ReelseekError(message) from error


@contextmanager
def saved(uploads: Sequence[UploadFile]) -> Iterator[list[Path]]:
    """Files that last for the block. Errors name them as the client did."""
    with tempfile.TemporaryDirectory() as folder, _one_at_a_time:
        names = {_save(upload, folder, f"upload{n}"): upload.filename or "upload" for n, upload in enumerate(uploads)}
        with named_as_sent(names):
            yield list(names)


@dataclass(frozen=True)
class _Kept:
    path: Path
    footage: Footage
    size: int


class KeptUploads:
    """The latest few videos that were sent to be played, under ids that cannot be guessed."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="reelseek-uploads-")
        self._kept, self._lock = OrderedDict[str, _Kept](), threading.Lock()

    def keep(self, upload: UploadFile) -> str:
        stem = secrets.token_hex(16)
        path = _save(upload, self._folder.name, stem)
        try:
            with named_as_sent({path: upload.filename or "upload"}):
                kept = _Kept(path, measured(Footage(path)), path.stat().st_size)
        except ReelseekError:
            path.unlink()
            raise
        with self._lock:
            self._kept[f"upload:{stem}"] = kept
            while len(self._kept) > _MOST_KEPT or sum(each.size for each in self._kept.values()) > _MOST_KEPT_BYTES:
                self._kept.popitem(last=False)[1].path.unlink()
        return f"upload:{stem}"

    def get(self, video_id: str) -> Footage | None:
        kept = self._kept.get(video_id)
        return kept.footage if kept else None

    def clear(self) -> None:
        self._folder.cleanup()
