"""Where a store is, and commands that name it."""

import os
import shlex
from pathlib import Path

from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike


def store_path(path: PathLike | None) -> Path:
    if not isinstance(path, str | os.PathLike | None):
        raise ReelseekError(f"A store is named by its folder's path, not by {type(path).__name__}.")
    named = os.fspath(path or os.environ.get("REELSEEK_STORE") or "reelseek-store")
    if named.startswith("s3:/"):
        raise ReelseekError("A store is a folder on a disk, not a bucket. Only its videos may be in one.")
    return Path(named).expanduser().absolute()


def command_for(root: Path, words: str) -> str:
    """A command to suggest, in backticks. It has ``--store`` unless it would find this store without."""
    option = "" if root == store_path(None) else f" --store {shlex.quote(str(root))}"
    return f"`reelseek {words}{option}`"
