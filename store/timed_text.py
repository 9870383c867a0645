"""Text with times: what a text feature holds for a video, where another holds vectors."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reelseek.core.arrays import Array, offsets_of

_LONGEST_TRACK_BYTES = 32
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f]")


class Cue(NamedTuple):
    """A spoken word, a subtitle or a line on screen.

    Attributes:
        track: Tells a video's parallel texts apart, and names their language if it is known: ``en``, ``de.forced``.
    """

    start_seconds: float
    end_seconds: float
    text: str
    track: str = ""


@dataclass(frozen=True, slots=True)
class TimedText:
    """Cues in order of track and then of time, as arrays that may be views of a shard.

    Attributes:
        text_offsets: Where each cue starts in ``text``, and then where the last one ends.
        text: UTF-8 bytes, a line for each cue.
    """

    seconds: Array
    end_seconds: Array
    tracks: Array
    text_offsets: Array
    text: Array

    @classmethod
    def of(cls, cues: Iterable[Cue]) -> "TimedText":
        """Cues that start together keep their order. Blank ones are dropped."""
        tidy = (
            cue._replace(text=" ".join(_CONTROL_CHARACTERS.sub(" ", cue.text).replace("\u2060", "").split()))
            for cue in cues
        )
        kept = sorted((cue for cue in tidy if cue.text), key=lambda cue: (cue.track, max(cue.start_seconds, 0)))
        lines = [f"{cue.text}\n".encode(errors="replace") for cue in kept]
        seconds = np.array([cue.start_seconds for cue in kept], "<f8").clip(0)
        return cls(
            seconds=seconds,
            end_seconds=np.maximum([cue.end_seconds for cue in kept], seconds),
            tracks=np.array([cue.track.encode(errors="replace")[:_LONGEST_TRACK_BYTES] for cue in kept], "S"),
            text_offsets=offsets_of(list(map(len, lines))),
            text=np.frombuffer(b"".join(lines), np.uint8),
        )

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, Array]) -> "TimedText":
        return cls(*(arrays[name] for name in ("seconds", "end_seconds", "tracks", "text_offsets", "text")))

    def __len__(self) -> int:
        return len(self.seconds)

    def __iter__(self) -> Iterator[Cue]:
        tracks = (track.decode(errors="ignore") for track in self.tracks.tolist())
        return map(Cue, self.seconds.tolist(), self.end_seconds.tolist(), self.lines(), tracks)

    def part(self, first: int, stop: int) -> "TimedText":
        """Some consecutive cues. Nothing is copied."""
        rows, offsets = slice(first, stop), self.text_offsets[first : stop + 1]
        return TimedText(self.seconds[rows], self.end_seconds[rows], self.tracks[rows], offsets, self.text)

    @property
    def content(self) -> Array:
        """The bytes of just these cues."""
        return self.text[self.text_offsets[0] : self.text_offsets[-1]]

    def lines(self) -> list[str]:
        return self.content.tobytes().decode(errors="replace").split("\n")[:-1]

    def by_track(self) -> dict[str, "TimedText"]:
        firsts = [0, *(np.flatnonzero(self.tracks[1:] != self.tracks[:-1]) + 1).tolist()] if len(self) else []
        bounds = zip(firsts, [*firsts[1:], len(self)], strict=False)
        return {self.tracks[first].decode(errors="ignore"): self.part(first, stop) for first, stop in bounds}


NO_TEXT = TimedText.of([])


def as_arrays(texts: Sequence[TimedText]) -> dict[str, Array]:
    """The datasets that hold some texts end to end."""
    return {
        "seconds": np.concatenate([text.seconds for text in texts], dtype="<f8"),
        "end_seconds": np.concatenate([text.end_seconds for text in texts], dtype="<f8"),
        "tracks": np.concatenate([text.tracks for text in texts]),
        "text_offsets": offsets_of(np.concatenate([np.diff(text.text_offsets) for text in texts])),
        "text": np.concatenate([text.content for text in texts]),
    }
