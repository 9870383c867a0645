"""Files and folders that can be made again. Each is named by its checksum, so damage shows and it counts as absent."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import xxhash

from reelseek.core.files import UNFINISHED_SUFFIX


def _checksum(path: Path) -> str:
    running = xxhash.xxh3_64()
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        with file.open("rb") as content:
            hashlib.file_digest(content, lambda: running)
    return running.hexdigest()


def write_derived(folder: Path, kind: str, write: Callable[[Path], object]) -> Path:
    """Have ``write`` make a file or a flat folder at the path it is given, and keep it as ``CHECKSUM.kind``."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".", suffix=UNFINISHED_SUFFIX) as scratch:
        aside = Path(scratch, kind)
        write(aside)
        path = folder / f"{_checksum(aside)}.{kind}"
        if not is_sound(path):
            shutil.rmtree(path, ignore_errors=True)
            aside.replace(path)
    return path


def is_sound(path: Path) -> bool:
    try:
        return path.name.partition(".")[0] == _checksum(path)
    except OSError:
        return False


def find_derived(folder: Path, kind: str) -> Path | None:
    return next(filter(is_sound, folder.glob(f"*.{kind}")), None)
