"""What the decoding processes do for each kind of timed text. Models run elsewhere, on the pieces that these send."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelseek.core.errors import ReelseekError
from reelseek.core.places import file_at
from reelseek.core.s3 import Unreachable
from reelseek.extract.decode_worker import Ended, opened
from reelseek.extract.frame_folders import is_image
from reelseek.extract.media.reading import cameras_of, open_source
from reelseek.extract.media.sound import Sound, in_blocks
from reelseek.extract.media.subtitles import is_telemetry, named_apart, read_subtitle_file, read_text_tracks
from reelseek.extract.words.subtitle_files import SubtitleFile
from reelseek.extract.words.voice import BLOCK_SECONDS, speech_windows
from reelseek.store.timed_text import Cue

Send = Callable[[Any], None]
Tick = Callable[[], None]


@dataclass(frozen=True)
class Piece:
    """Something for a reader. Once it has been read, the video is done up to ``until_seconds``."""

    content: Any
    until_seconds: float = 0.0


@dataclass(frozen=True)
class RestsOnSubtitles:
    """Says that the result must be made again if the video's subtitle files change."""


@dataclass(frozen=True)
class TextJob(ABC):
    """One video's share of one text feature.

    Attributes:
        has_text_tracks: ``None`` if the store does not know the file yet. The job then describes it first.
    """

    path: str
    subtitle_files: tuple[SubtitleFile, ...]
    has_text_tracks: bool | None
    folder_fps: float
    from_seconds: float = 0.0

    def run(self, send: Send, tick: Tick) -> Ended:
        has_text_tracks = self.has_text_tracks
        if has_text_tracks is None:
            path = file_at(self.path)
            description = opened(path, cameras_of(open_source(path, self.folder_fps, tick=tick)), tick)
            has_text_tracks = description.has_text_tracks
            send(description)
        return Ended(self.send_pieces(has_text_tracks, send, tick))

    @abstractmethod
    def send_pieces(self, has_text_tracks: bool, send: Send, tick: Tick) -> str:
        """Returns what kept some of the video from being read, if anything."""

    def subtitles(self, has_text_tracks: bool, tick: Tick) -> tuple[list[Cue], str]:
        """The cues of every file and track that can be read, and what is wrong with the first that cannot."""
        tracks, faults = [], []
        for file in self.subtitle_files:
            try:
                tracks.append(read_subtitle_file(file_at(file.path), file.track, tick))
            except Unreachable:
                raise
            except ReelseekError as error:
                faults.append(str(error).replace(file.path, Path(file.path).name).rstrip("."))
        if has_text_tracks:
            tracks += read_text_tracks(file_at(self.path), tick)
        of_words = [cues for cues in tracks if not is_telemetry(cues)]
        return list(named_apart(of_words)), next(iter(faults), "")


class SubtitlesJob(TextJob):
    def run(self, send: Send, tick: Tick) -> Ended:
        send(RestsOnSubtitles())
        return super().run(send, tick)

    def send_pieces(self, has_text_tracks: bool, send: Send, tick: Tick) -> str:
        cues, fault = self.subtitles(has_text_tracks, tick)
        send(Piece(cues))
        return fault


class SpeechJob(TextJob):
    def send_pieces(self, has_text_tracks: bool, send: Send, tick: Tick) -> str:
        # Forced subtitles cover only signs and foreign lines.
        if any(cue.text and "forced" not in cue.track.lower() for cue in self.subtitles(has_text_tracks, tick)[0]):
            send(RestsOnSubtitles())
            return ""
        path = file_at(self.path)
        sound = Sound(path, tick)
        if path.is_file() and not is_image(path.name):
            for window in speech_windows(in_blocks(sound.pieces(self.from_seconds), BLOCK_SECONDS)):
                send(Piece(window, window.end_seconds))
        return sound.damage


class ScreenJob(TextJob):
    def send_pieces(self, has_text_tracks: bool, send: Send, tick: Tick) -> str:
        from reelseek.extract.words.screen_changes import changes_in

        source = open_source(file_at(self.path), self.folder_fps, tick=tick)
        for change in changes_in(source, self.from_seconds):
            send(Piece(change, change.seconds))
        return source.damage
