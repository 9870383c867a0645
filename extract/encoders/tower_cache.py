"""Where towers are kept once they have been made, and when one that is no longer used goes."""

import os
from contextlib import suppress
from pathlib import Path

from reelseek.core.derived import find_derived
from reelseek.core.files import cache_folder, stats_of
from reelseek.store.leftovers import delete

_IDLE_SECONDS = 30 * 86400


def towers_folder() -> Path:
    return cache_folder() / "towers"


def find_tower(kind: str) -> Path | None:
    """An undamaged tower of this kind. Its time of change becomes the time when it was last used."""
    found = find_derived(towers_folder(), kind)
    if found is not None:
        with suppress(OSError):  # A cache that cannot be written to serves as it is.
            # Counted from this tower's last use and not from now, so that a long absence costs no tower.
            _delete_unused_since(found.stat().st_mtime - _IDLE_SECONDS)
            os.utime(found)
    return found


def _delete_unused_since(instant: float) -> None:
    """An upgrade or new weights leave the old tower behind, and only its idleness tells it from one in use."""
    for path, stat in stats_of(towers_folder().iterdir()).items():
        if stat.st_mtime < instant:
            delete(path)
