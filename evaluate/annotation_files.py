"""Finding a dataset's annotation files as they were downloaded, in folders or still zipped."""

import fnmatch
import os
import pickle
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any, NoReturn

from reelseek.core.errors import ReelseekError
from reelseek.core.tables import MAX_TEXT_BYTES

_SUFFIXES = (".csv", ".json", ".txt", ".tsv", ".pkl")
_DEEPEST = 4


class AnnotationFiles:
    """The annotation files below ``root``. Those that are wanted from a zip are unpacked into ``scratch``."""

    def __init__(self, root: Path, scratch: Path) -> None:
        if not root.exists():
            raise ReelseekError(f"No such file or folder: '{root}'.")
        self.root, self._scratch = root, scratch
        self._files = [root] if root.is_file() else []
        for folder, subfolders, names in os.walk(root, followlinks=True):
            depth = len(Path(folder).relative_to(root).parts)
            subfolders[:] = sorted(n for n in subfolders if n[0] != "." and depth < _DEEPEST)
            self._files += [
                Path(folder, n) for n in sorted(names) if n[0] != "." and n.lower().endswith((*_SUFFIXES, ".zip"))
            ]

    def all(self, *patterns: str) -> list[Path]:
        """The files whose names match, in any letter case; one for each name."""

        def matches(name: str) -> bool:
            return name[:1] != "." and any(fnmatch.fnmatch(name.lower(), pattern) for pattern in patterns)

        found = {path.name.lower(): path for path in reversed(self._files) if matches(path.name)}
        for path in (path for path in self._files if path.suffix.lower() == ".zip"):
            try:
                with zipfile.ZipFile(path) as archive:
                    for member in archive.infolist():
                        name = PurePosixPath(member.filename).name
                        if matches(name) and name.lower() not in found:
                            if member.file_size > MAX_TEXT_BYTES:
                                raise ReelseekError(f"'{name}' in '{path}' is too large to be an annotation file.")
                            found[name.lower()] = Path(archive.extract(member, self._scratch))
            except zipfile.BadZipFile as error:
                raise ReelseekError(f"'{path}' is damaged or not fully downloaded: {error}.") from error
        return [found[name] for name in sorted(found)]

    def first(self, *patterns: str) -> Path | None:
        return next((found[0] for pattern in patterns if (found := self.all(pattern))), None)

    def lacks(self, what: str) -> ReelseekError:
        return ReelseekError(f"'{self.root}' lacks {what}.")


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, and only plain lists and dicts are read")


def read_plain_pickle(path: Path) -> Any:
    """Read a pickle that holds only built-in containers and strings. Nothing in it can run."""
    try:
        with path.open("rb") as file:
            return _PlainUnpickler(file, encoding="utf-8").load()
    except (pickle.UnpicklingError, EOFError, ValueError) as error:
        raise ReelseekError(f"Cannot read '{path}': {error}.") from error
