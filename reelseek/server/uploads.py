"""Uploads as temporary files."""

import re
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fastapi import UploadFile

from reelseek.core.errors import ReelseekError
from reelseek.core.names import suffix_of

_one_at_a_time = threading.Lock()


@contextmanager
def saved(uploads: Sequence[UploadFile]) -> Iterator[list[Path]]:
    """Of a client's file name only a plain extension reaches the disk, but errors name the file as the client did."""
    with tempfile.TemporaryDirectory() as folder, _one_at_a_time:
        names = {}
        for number, upload in enumerate(uploads):
            suffix = re.sub(r"\W", "", suffix_of(upload.filename or ""), flags=re.ASCII)[:5]
            path = Path(folder, f"upload{number}.{suffix}")
            with path.open("wb") as file:
                shutil.copyfileobj(upload.file, file)
            names[path] = upload.filename or "upload"
        try:
            yield list(names)
        except ReelseekError as error:
            message = str(error)
            for path, name in names.items():
                message = message.replace(str(path), name).replace(path.name, name)
            raise ReelseekError(message) from error
