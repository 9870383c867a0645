"""What keeps a recording from being judged at all, whatever it is compared with."""

import numpy as np

from reelseek.core.errors import ReelseekError
from reelseek.core.files import checksum, fingerprint
from reelseek.core.places import file_at
from reelseek.core.s3 import Unreachable
from reelseek.store.shard import Entry, Status, Video
from reelseek.verify.alignment import changes
from reelseek.verify.verdict import Doubt


def require_frames(entry: Entry) -> None:
    if not len(entry.frames):
        raise ReelseekError(f"'{entry.video.id}' has one vector, and verification needs one for each frame.")


def doubt_about(entry: Entry) -> Doubt | None:
    name = entry.video.id
    if _has_changed(entry.video):
        return Doubt(f"'{name}' has changed since it was extracted.", "Extract it again, or name the file itself.")
    if entry.status == Status.PARTIAL:
        return Doubt(f"Only part of '{name}' could be read: {entry.cause}.", "Use a whole copy of the recording.")
    if len(entry.frames) == 1:
        return Doubt(f"'{name}' is a single frame.", "Use a longer recording, or extract it at a higher --fps.")
    return None


def doubt_if_frozen(entry: Entry) -> Doubt | None:
    if len(entry.frames) > 1 and not np.any(changes(entry.frames)[1:]):
        cause = f"'{entry.video.id}' shows one unchanging picture, so it has no steps to compare."
        return Doubt(cause, "Check that the camera saw the work.")
    return None


def _has_changed(video: Video) -> bool:
    """A file that is gone, or was only touched, still matches its vectors."""
    path = file_at(video.path)
    try:
        if not video.fingerprint or not path.is_file() or path.stat().st_mtime_ns == video.mtime_ns:
            return False
        return fingerprint(path) != video.fingerprint or bool(video.checksum and checksum([path]) != video.checksum)
    except (OSError, Unreachable):
        return False
