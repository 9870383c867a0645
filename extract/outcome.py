"""What an extraction reports."""

from collections.abc import Sequence
from dataclasses import dataclass, field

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

    def absorb(self, other: "Outcome") -> None:
        for name in ("done", "failed", "partial", "frames", "problems"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
