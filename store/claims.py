"""The ids that runs have planned for files but not yet stored, so that two runs never give out the same one."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager

from reelseek.core.errors import ReelseekError
from reelseek.store.store import Store

_FILE = "ids.sqlite"
_TABLE = "CREATE TABLE IF NOT EXISTS claims (path BLOB PRIMARY KEY, id TEXT UNIQUE) WITHOUT ROWID"


class Claims:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def id_for(self, path: str) -> str:
        row = self._database.execute("SELECT id FROM claims WHERE path = ?", [os.fsencode(path)]).fetchone()
        return str(row[0]) if row else ""

    def path_for(self, video_id: str) -> str:
        row = self._database.execute("SELECT path FROM claims WHERE id = ?", [video_id]).fetchone()
        return os.fsdecode(row[0]) if row else ""

    def add(self, ids: Mapping[str, str]) -> None:
        """Ids by path."""
        rows = ((os.fsencode(path), video_id) for path, video_id in ids.items())
        self._database.executemany("INSERT OR REPLACE INTO claims VALUES (?, ?)", rows)

    def release(self, paths: Iterable[str]) -> None:
        self._database.executemany("DELETE FROM claims WHERE path = ?", ([os.fsencode(path)] for path in paths))


def has_claims(store: Store) -> bool:
    return (store.claims_folder / _FILE).exists()


@contextmanager
def open_claims(store: Store) -> Iterator[Claims]:
    """Hold the store's ``planning`` lock meanwhile. The file goes with its last claim."""
    file = store.claims_folder / _FILE
    is_ours = store.owns(file)
    if is_ours:
        file.parent.mkdir(exist_ok=True)
    try:
        with closing(sqlite3.connect(file if is_ours else ":memory:", isolation_level=None)) as database:
            database.execute("BEGIN")
            database.execute(_TABLE)
            yield Claims(database)
            is_empty = not database.execute("SELECT 1 FROM claims LIMIT 1").fetchone()
            if not is_empty:
                database.commit()
    except sqlite3.Error as error:
        raise ReelseekError(f"Cannot use '{file}': {error}. It may be deleted while no extraction runs.") from error
    if is_empty and is_ours:
        file.unlink()
