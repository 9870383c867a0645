"""Giving files their ids, so that no two ever share one."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from reelseek.core.files import digest, read_json, write_json
from reelseek.core.names import without_video_suffix
from reelseek.extract.sources import Found
from reelseek.store.shard import Video, key_of
from reelseek.store.store import Store

Fingerprint = Callable[[str], int | None]
"""A path's content fingerprint, or ``None`` if it cannot be read."""


def identify(store: Store, found: Sequence[Found], held: Sequence[Video], fingerprint: Fingerprint) -> list[Video]:
    """Give each file its id. New ids are claimed on disk, so that a run beside this one cannot take them too."""
    stored: dict[str, Video] = {}
    for video in held:
        if video.path or video.id not in stored:
            stored[video.id] = video
    id_of = _open_claims(store, stored)
    id_of |= {video.path: video.id for video in held if video.path}
    new = [file for file in found if file.path not in id_of]
    taken = {key_of(video_id) for video_id in (*stored, *id_of.values())} if new else set()
    granted = set(id_of.values()) - stored.keys()

    def may_take(video_id: str, file: Found) -> bool:
        if key_of(video_id) not in taken:
            return True
        owner = stored.get(video_id)
        if owner is None or video_id in granted:
            return False
        return not owner.path or (not Path(owner.path).exists() and owner.fingerprint == fingerprint(file.path))

    for file in new:
        video_id = next(name for name in _ids_for(file, stored) if may_take(name, file))
        taken.add(key_of(video_id))
        granted.add(video_id)
        id_of[file.path] = video_id
    if claims := {file.path: id_of[file.path] for file in new}:
        write_json(store.root / "claims" / f"{digest(claims)}.json", claims)
    return [Video(id_of[file.path], file.path, file.size, file.mtime_ns) for file in found]


def _ids_for(file: Found, stored: dict[str, Video]) -> Iterator[str]:
    """The file's name below its source, then ever more of its path."""
    name = os.fsencode(file.name).decode(errors="backslashreplace")
    # Vectors imported as "video7" belong with the file "video7.mp4".
    if (imported := stored.get(without_video_suffix(name))) and not imported.path:
        yield imported.id
    yield name
    parents = Path(os.fsencode(file.path).decode(errors="backslashreplace")).parts[1 : -1 - name.count("/")]
    for parent in reversed(parents):
        yield (name := f"{parent}/{name}")
    yield from (f"{number}/{name}" for number in itertools.count(2))


def _open_claims(store: Store, stored: dict[str, Video]) -> dict[str, str]:
    """Ids by path that some run has planned but not yet stored. Claims with nothing left to hold are deleted."""
    claims: dict[str, str] = {}
    for file in store.root.glob("claims/*.json"):
        unmet = {p: i for p, i in read_json(file).items() if i not in stored and Path(p).exists()}
        claims |= unmet
        if not unmet:
            file.unlink()
    return claims
