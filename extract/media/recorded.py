"""When a video was recorded, from its header."""

import contextlib
from datetime import UTC, datetime

import av
from av.container import InputContainer

from reelseek.core.errors import ReelseekError
from reelseek.core.places import File
from reelseek.core.s3 import Unreachable
from reelseek.extract.media.containers import open_container

# Exporting a clip from an iPhone rewrites creation_time, but keeps Apple's own date.
_TAGS = ("com.apple.quicktime.creationdate", "date_recorded", "creation_time", "date")
# A clock that was never set counts from 1904 or 1970.
_EARLIEST_YEAR = 1972


def recorded_at(path: File) -> datetime | None:
    """The time in the zone that the file gives, or else in UTC. ``None`` if it does not say or cannot be read."""
    try:
        if not path.is_file():
            return None
        with open_container(path) as container:
            return recorded_in(container)
    except Unreachable:
        raise
    except (ReelseekError, av.FFmpegError, OSError):
        return None


def recorded_in(container: InputContainer) -> datetime | None:
    tag_sets = [container.metadata, *(stream.metadata for stream in container.streams.video)]
    tags = {name.lower(): text for tag_set in reversed(tag_sets) for name, text in tag_set.items()}
    for name in _TAGS:
        with contextlib.suppress(ValueError):
            # FFmpeg joins the values of a tag that a file states twice.
            stated = datetime.fromisoformat(tags.get(name, "").partition(";")[0].strip())
            if stated.year >= _EARLIEST_YEAR:
                return stated if stated.tzinfo else stated.replace(tzinfo=UTC)
    return None
