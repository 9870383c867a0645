"""What a scan finds, on a disk or in a bucket."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from reelseek.core.errors import ReelseekError, abridge
from reelseek.core.files import PathLike
from reelseek.extract.file_kinds import Reason
from reelseek.extract.words.subtitle_files import SubtitleFile
from reelseek.store.library import PassedOver, count_by_reason


@dataclass(frozen=True, slots=True)
class Found:
    """A video file or folder of frames. ``name`` is its path below the folder it was added from."""

    name: str
    path: str
    size: int
    mtime_ns: int
    subtitle_files: tuple[SubtitleFile, ...] = ()

    def with_subtitles(self, files: tuple[SubtitleFile, ...]) -> "Found":
        return replace(self, subtitle_files=files) if files else self


@dataclass
class Survey:
    """What some sources hold."""

    found: list[Found] = field(default_factory=list)
    passed_over: list[PassedOver] = field(default_factory=list)

    def require_videos(self, sources: Sequence[PathLike]) -> None:
        if self.found:
            return
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in count_by_reason(self.passed_over).items())
        where = abridge([repr(str(source)) for source in sources])
        raise ReelseekError(f"No videos in {where}." + (f" Files passed over ({reasons})." if reasons else ""))


def without_proxies(videos: Sequence[Found], passed_over: list[PassedOver]) -> list[Found]:
    """A file named like a proxy is one only if its original is there too. It is added to ``passed_over``."""
    original_of = {video: _stem_of_original(video.name) for video in videos}
    if not any(original_of.values()):
        return list(videos)
    stems = {Path(video.name).stem for video in videos if not original_of[video]}
    passed_over += [PassedOver(each.path, Reason.COPY.value) for each in videos if original_of[each] in stems]
    return [video for video in videos if original_of[video] not in stems]


def _stem_of_original(name: str) -> str | None:
    """What a file would be the proxy of, as Premiere, Resolve and Sony's cameras name them."""
    folder, _, stem = name.rpartition(".")[0].rpartition("/")
    folder = folder.rpartition("/")[2].lower()
    if stem.lower().endswith(("_proxy", "-proxy", " proxy")):
        return stem[: -len("_proxy")]
    if folder == "sub" and stem.endswith("S03"):
        return stem.removesuffix("S03")
    return stem if folder in ("proxy", "proxies") else None
