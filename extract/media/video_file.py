"""Decoding chosen frames of a file, and as few others as its codec allows."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError
from reelseek.extract.media.packets import check_length, may_jump, scan
from reelseek.extract.media.picture import Converter, Picture

MAX_PIXELS = 8192 * 8192
MAX_BYTES = 4 << 40
_SKIPS_UNREFERENCED = ("h264", "hevc", "mpeg2video", "mpeg4")
_SEEKS_EXACTLY = ("mov,", "matroska,")
_SEEK_PAST_PACKETS = 100
_GPU_FROM_PIXELS = 1920 * 1080 * 3000


def open_stream(path: Path, gpu: str | None = None) -> tuple[InputContainer, VideoStream]:
    """Open a file's main video stream, refusing at once what is past the limits."""
    size = path.stat().st_size
    if not 0 < size <= MAX_BYTES:
        raise ReelseekError(f"over the limit of {MAX_BYTES >> 40} TiB" if size else "the file is empty")
    # A playlist under a video's name must not make FFmpeg fetch anything.
    options = {"protocol_whitelist": "file"}
    accelerator = HWAccel("cuda", gpu, allow_software_fallback=True) if gpu is not None else None
    try:
        container = av.open(str(path.absolute()), options=options, metadata_errors="replace", hwaccel=accelerator)
    except av.InvalidDataError as error:
        raise ReelseekError("not a video, or its header or index is missing") from error
    try:
        cover = av.stream.Disposition.attached_pic
        streams = [stream for stream in container.streams.video if not stream.disposition & cover]
        if not streams:
            raise ReelseekError("no video stream")
        stream = next((stream for stream in streams if stream is container.streams.best("video")), streams[0])
        if stream.codec_context is None:
            raise ReelseekError("no decoder for this video's codec")
        if stream.width * stream.height > MAX_PIXELS:
            raise ReelseekError(f"{stream.width}x{stream.height} is over the limit of {MAX_PIXELS:,} pixels")
        if not may_jump(container):
            check_length((container.duration or 0) / av.time_base)
    except BaseException:
        container.close()
        raise
    return container, stream


class VideoFile:
    """A video file's timeline and frames. ``damage`` says why some could not be read, if so."""

    def __init__(
        self, path: Path, *, threads: int = 1, gpu: str | None = None, tick: Callable[[], None] = lambda: None
    ) -> None:
        self._path, self._threads, self._gpu, self._tick = path, threads, gpu, tick
        container, stream = open_stream(path)
        with container:
            self._packets = scan(container, stream, tick)
            self._pixels = stream.width * stream.height
            self._converter = Converter(float(stream.sample_aspect_ratio or 1))
        self.timeline = self._packets.timeline
        self.damage = self._packets.damage

    def pictures(self, numbers: Array) -> Iterator[tuple[int, Picture]]:
        """Each of the sorted, distinct frame numbers with its picture. Ends early if decoding does."""
        done = 0
        if self._packets.labelled and self._packets.is_key.any():
            for gpu in (self._gpu, None) if self._gpu and self._is_heavy(numbers) else (None,):
                # What a GPU cannot decode, the CPU goes on with.
                with contextlib.suppress(*[av.FFmpegError] * bool(gpu)):
                    for number, frame in self._decode(self._only_needed, numbers[done:], gpu):
                        if number > numbers[done]:
                            break
                        if number == numbers[done]:
                            yield number, Picture(frame, self._converter)
                            if (done := done + 1) == len(numbers):
                                return
        # Some streams mark frames as keys that are not, or skip a frame. Decoding everything settles it.
        on_show, last = None, -1
        for last, frame in self._decode(self._everything, numbers):
            while done < len(numbers) and numbers[done] <= last:
                shown = frame if numbers[done] == last or on_show is None else on_show
                yield int(numbers[done]), Picture(shown, self._converter)
                done += 1
            if done == len(numbers):
                return
            on_show = frame
        if on_show is None:
            raise ReelseekError(self.damage or "no frame could be decoded")
        if self.damage or self.timeline.duration_seconds - self.timeline.seconds[last] > 1:
            self.damage = self.damage or f"no frames decode after {self.timeline.seconds[last]:.1f} s"
        else:
            yield from ((int(number), Picture(on_show, self._converter)) for number in numbers[done:])

    def _is_heavy(self, numbers: Array) -> bool:
        """A GPU's decoder is slow to start and to stop, so it pays only on long stretches of large frames."""
        lengths = [last - first + 1 for first, last in self._runs(numbers)]
        return sum(lengths) * self._pixels > _GPU_FROM_PIXELS and sum(lengths) > 8 * len(lengths)

    def _decode(
        self,
        feed: Callable[[InputContainer, VideoStream, Array], Iterator[Any]],
        numbers: Array,
        gpu: str | None = None,
    ) -> Iterator[tuple[int, VideoFrame]]:
        """Numbered frames from the packets that ``feed`` picks. A ``None`` among them empties the decoder."""
        container, stream = open_stream(self._path, gpu)
        with container:
            decoder = stream.codec_context
            decoder.thread_type, decoder.thread_count = "AUTO", self._threads
            decoder.options = {"max_pixels": str(MAX_PIXELS)}
            decoder.open(strict=False)
            counted = -1
            for packet in feed(container, stream, numbers):
                try:
                    frames = decoder.decode(packet)
                except av.FFmpegError as error:
                    if gpu:
                        raise
                    self.damage, frames = self.damage or f"some frames are damaged: {error.strerror}", []
                for frame in frames:
                    counted += 1
                    number = frame.pts if self._packets.labelled else counted
                    if number is not None and 0 <= number < len(self.timeline.seconds):
                        yield number, frame
                if packet is None:
                    decoder.flush_buffers()

    def _demux(self, container: InputContainer, stream: VideoStream) -> Iterator[Any]:
        try:
            for packet in container.demux(stream):
                self._tick()
                if packet.size:
                    yield packet
        except av.FFmpegError:
            return  # The scan met the same error, and recorded it.

    def _labelled(self, packet: Any, position: int) -> Any:
        """The decoder hands a packet's stamp to its frame, so the stamp can carry the frame's number."""
        packet.pts, packet.dts = int(self._packets.frame_of[position]), None
        return packet

    def _everything(self, container: InputContainer, stream: VideoStream, _: Array) -> Iterator[Any]:
        positions = range(len(self._packets.stamps))
        yield from map(self._labelled, self._demux(container, stream), positions)
        yield None

    def _only_needed(self, container: InputContainer, stream: VideoStream, numbers: Array) -> Iterator[Any]:
        packets, decoder = self._packets, stream.codec_context
        wanted = np.zeros(len(packets.stamps), bool)
        wanted[packets.packet_of[numbers]] = True
        source, position = self._demux(container, stream), -1
        for first, last in self._runs(numbers):
            if first - position > _SEEK_PAST_PACKETS and container.format.name.startswith(_SEEKS_EXACTLY):
                try:
                    container.seek(int(packets.stamps[first]), stream=stream)
                except av.FFmpegError:
                    return
                source, position = self._demux(container, stream), -2
            for packet in source:
                position = position + 1 if position != -2 else self._position_of(packet, first)
                if position < 0:
                    return
                if position >= first:
                    if decoder.name in _SKIPS_UNREFERENCED:
                        decoder.skip_frame = "DEFAULT" if wanted[position] else "NONREF"
                    yield self._labelled(packet, position)
                if position == last:
                    break
            yield None

    def _position_of(self, packet: Any, latest: int) -> int:
        """Where a seek landed, or -1 if that is not shortly before ``latest``."""
        earliest = max(latest - 10_000, 0)
        found = np.flatnonzero(self._packets.stamps[earliest : latest + 1] == packet.pts)
        return earliest + int(found[-1]) if len(found) else -1

    def _runs(self, numbers: Array) -> list[tuple[int, int]]:
        """The stretches of packets to decode, each from a key frame to the last packet needed."""
        packets = self._packets
        keys = np.flatnonzero(packets.is_key)
        ends = packets.packet_of[numbers]
        key_number = np.maximum(np.searchsorted(keys, ends, "right") - 1, 0)
        # In an open group, a frame shown before its key frame also needs the group before.
        key_number -= (packets.frame_of[keys[key_number]] > numbers) & (key_number > 0)
        runs: list[tuple[int, int]] = []
        for first, last in sorted(zip(keys[key_number].tolist(), ends.tolist(), strict=True)):
            if runs and first <= runs[-1][1] + 1:
                runs[-1] = runs[-1][0], max(runs[-1][1], last)
            else:
                runs.append((first, last))
        return runs
