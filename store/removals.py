"""The ids that a store once had.

A tombstone hides a video's rows, but compaction drops it and damage can destroy it. This record outlasts both.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from reelseek.core.errors import ReelseekError
from reelseek.core.files import read_json, write_json
from reelseek.store.shard import Video

if TYPE_CHECKING:
    from reelseek.store.store import Store


@dataclass(frozen=True)
class Removal:
    """What became of an id.

    Attributes:
        revision: Entries up to this revision were removed, in every feature.
        kept_out: The file that the user removed, which scans pass over until it is named or changes.
        renamed_to: The id under which a moved video goes on.
    """

    revision: int = 0
    kept_out: Video | None = None
    renamed_to: str = ""


def read_removals(store: "Store") -> dict[str, Removal]:
    if not store.removals_file.exists():
        return {}
    removals = {}
    try:
        for video_id, fields in read_json(store.removals_file).items():
            kept_out = fields.pop("kept_out", None)
            removals[video_id] = Removal(**fields, kept_out=Video(**kept_out) if kept_out else None)
    except (TypeError, AttributeError) as error:
        raise ReelseekError(f"'{store.removals_file}' is not as reelseek wrote it. Restore or delete it.") from error
    return removals


def record_removals(store: "Store", removals: Mapping[str, Removal], *, keep_earlier: bool = False) -> None:
    if not removals:
        return
    with store.lock("removals"):
        earlier = read_removals(store)
        joined = {**removals, **earlier} if keep_earlier else {**earlier, **removals}
        write_json(store.removals_file, {video_id: _filled_fields(each) for video_id, each in joined.items()})


def _filled_fields(removal: Removal) -> dict[str, object]:
    return {name: value for name, value in asdict(removal).items() if value}
