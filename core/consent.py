"""What this user has named on this machine: code to import, and files and folders to read.

A store may come from anyone, so its word alone is never enough for these. The record is therefore kept outside every
store, and outside the cache, which may be deleted at any time.
"""

import json
import logging
import os
from collections.abc import Iterable
from pathlib import Path

_given_in_this_process: set[tuple[Path, str]] = set()


def consent_file() -> Path:
    """A line of JSON for each thing named. Lines are only appended, so runs side by side need no lock."""
    default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "reelseek"
    return Path(os.environ.get("REELSEEK_CONFIG") or default) / "trusted.txt"


def lacking_consent(things: Iterable[str]) -> list[str]:
    file = consent_file()
    asked = [thing for thing in things if (file, thing) not in _given_in_this_process]
    if not asked or not os.access(file, os.R_OK):
        return asked
    lines = set(file.read_text("ascii", errors="replace").splitlines())
    return [thing for thing in asked if json.dumps(thing) not in lines]


def give_consent(things: Iterable[str]) -> None:
    file, new = consent_file(), lacking_consent(things)
    if not new:
        return
    _given_in_this_process.update((file, thing) for thing in new)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a", encoding="ascii") as record:
            record.write("".join(json.dumps(thing) + "\n" for thing in new))
    except OSError as error:
        logging.getLogger("reelseek").warning(
            "Cannot write '%s' (%s), so later runs will not know what you named. Set $REELSEEK_CONFIG to a folder.",
            file,
            error.strerror,
        )
