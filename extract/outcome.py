"""What an extraction reports."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from reelseek.core.places import is_remote
from reelseek.store.shard import Entry, Status
from reelseek.store.summary import Problem


@dataclass
class Outcome:
    """Counts of videos. ``done`` includes ``partial``, and ``skipped`` includes ``moved``.

    Attributes:
        frames: Rows written, over all features.
        seconds: Time spent extracting, after the models had loaded.
        missing: Stored videos whose files have gone from the sources. ``missing_videos`` has their ids.
        passed_over: How many files were not taken for videos, by reason.
        words: For each text feature, in how many videos it found any.
    """

    done: int = 0
    skipped: int = 0
    failed: int = 0
    partial: int = 0
    moved: int = 0
    missing: int = 0
    frames: int = 0
    seconds: float = 0.0
    problems: list[Problem] = field(default_factory=list)
    missing_videos: list[str] = field(default_factory=list)
    passed_over: dict[str, int] = field(default_factory=dict)
    words: dict[str, int] = field(default_factory=dict)

    def count(self, entries: Sequence[Entry]) -> None:
        """Count one video by the worst of its features' entries."""
        worst = max(entries, key=lambda entry: entry.status)
        self.frames += sum(len(entry.frames) for entry in entries)
        if worst.is_usable:
            self.done += 1
        else:
            self.failed += 1
        if worst.status == Status.PARTIAL:
            self.partial += 1
        if worst.status != Status.DONE:
            self.problems.append(Problem(worst.video.id, worst.video.path, worst.status.name.lower(), worst.cause))

    def count_text(self, feature: str, counted: set[str], entry: Entry) -> None:
        """A video that is among the ``counted`` has other features, so trouble with its text only makes it partial."""
        video = entry.video
        if len(entry.text):
            self.words[feature] = self.words.get(feature, 0) + 1
        if video.id not in counted:
            counted.add(video.id)
            self.count([entry])
        elif entry.status != Status.DONE and all(problem.video_id != video.id for problem in self.problems):
            # Words that could not be fetched are no sign of damage. The next run tries again.
            is_cut_off = video.is_unread and is_remote(video.path)
            if is_cut_off:
                self.done, self.failed = self.done - 1, self.failed + 1
            else:
                self.partial += 1
            self.problems.append(Problem(video.id, video.path, "failed" if is_cut_off else "partial", entry.cause))

    def absorb(self, other: "Outcome") -> None:
        for feature, videos in other.words.items():
            self.words[feature] = self.words.get(feature, 0) + videos
        for name in ("done", "failed", "partial", "frames", "problems"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
