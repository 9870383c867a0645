"""Pictures of a recording, for people to check a verdict against."""

import base64
import io
from dataclasses import dataclass
from typing import TYPE_CHECKING

from reelseek.core.errors import ReelseekError
from reelseek.extract.sampling import Sampling
from reelseek.store.feature import Feature
from reelseek.store.shard import Entry, Video

if TYPE_CHECKING:
    from PIL import Image

_HEIGHT = 180


@dataclass(frozen=True)
class Stills:
    """A recording without its vectors. ``folder_fps`` is its frame rate if it is a folder of frames."""

    video: Video
    duration_seconds: float
    folder_fps: float

    @classmethod
    def of(cls, entry: Entry, feature: Feature | None) -> "Stills":
        sampling = feature.identity.sampling if feature is not None else {}
        return cls(entry.video, entry.duration_seconds, sampling.get("folder_fps", Sampling.folder_fps))

    def picture(self, seconds: float) -> "Image.Image | None":
        """``None`` where the file is gone, changed or unreadable. A verdict stands without pictures."""
        from reelseek.extract.media.preview import thumbnail
        from reelseek.extract.originals import file_of

        try:
            return thumbnail(file_of(self.video), seconds, _HEIGHT, self.folder_fps)
        except (ReelseekError, OSError):
            return None

    def inline_picture(self, start: float | None, end: float | None) -> str | None:
        """The middle of a stretch as a ``data:`` address, if the stretch has any length."""
        picture = None if start is None or end is None or end <= start else self.picture((start + end) / 2)
        if picture is None:
            return None
        jpeg = io.BytesIO()
        picture.save(jpeg, "jpeg", quality=80)
        return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
