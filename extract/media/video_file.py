"""Decoding chosen frames of a file, and as few others as its codec allows."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.codeccontext import VideoCodecContext
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError
from reelseek.core.objects import S3Object
from reelseek.core.places import File
from reelseek.extract.media.containers import (
    camera_streams,
    decoder_of,
    demux,
    is_indexed,
    open_container,
    open_index,
    pixels_of,
    text_streams,
)
from reelseek.extract.media.packets import Packets, scan
from reelseek.extract.media.picture import Converter, Picture
from reelseek.extract.media.recorded import recorded_in

_SKIPS_UNREFERENCED = ("h264", "hevc", "mpeg2video", "mpeg4")
_SEEKS_EXACTLY = ("mov,", "matroska,")
_SEEK_PAST_PACKETS = 100
_GPU_FROM_PIXELS = 1920 * 1080 * 3000

Feed = Callable[[VideoStream, VideoCodecContext], Iterator[Any]]
"""Picks the packets to decode. A ``None`` among them empties the decoder."""


class VideoFile:
    """The timeline and frames of one of a file's cameras.

    Attributes:
        recorded: When the file says that it was filmed.
        start_seconds: When this camera's first frame is shown, on the file's own clock.
        damage: Why some frames could not be read, if so.
    """

    def __init__(
        self,
        path: File,
        *,
        camera: int = 0,
        threads: int = 1,
        gpu: str | None = None,
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        self._path, self._threads, self._gpu, self._tick = path, threads, gpu, tick
        with open_container(path) as container:
            streams = camera_streams(path, container)
            stream = streams[camera]
            self._cameras, self._index = len(streams), stream.index
            self.recorded, self.has_text_tracks = recorded_in(container), bool(text_streams(container))
            from_index = self._scan_index(container)
            self._packets = from_index or scan(container, stream, tick, self._decodable)
            self._reads_ranges = from_index is not None
            self._pixels = pixels_of(stream)
            self._converter = Converter(float(stream.sample_aspect_ratio or 1))
        self.timeline, self.start_seconds = self._packets.timeline, self._packets.start_seconds
        self.damage = self._packets.damage

    def _scan_index(self, container: InputContainer) -> Packets | None:
        """Spares downloading a large object just to count its frames. One that looks damaged is read after all."""
        if not (isinstance(self._path, S3Object) and self._path.is_large and is_indexed(container)):
            return None
        with open_index(self._path) as index:
            stream = index.streams[self._index]
            assert isinstance(stream, VideoStream)
            packets = scan(index, stream, self._tick, self._decodable)
            return packets if not packets.damage and len(packets.stamps) == len(stream.index_entries) else None

    def others(self) -> list["VideoFile"]:
        """The cameras after the main one."""
        same_way = partial(VideoFile, self._path, threads=self._threads, gpu=self._gpu, tick=self._tick)
        return [same_way(camera=camera) for camera in range(1, self._cameras)]

    def pictures(self, numbers: Array) -> Iterator[tuple[int, Picture]]:
        """Each of the sorted, distinct frame numbers with its picture. Ends early if decoding does."""
        ways = [self._by_decoding_all]
        if self._packets.labelled and len(self._packets.entries):
            ways.insert(0, self._by_skipping)
            if self._gpu and self._is_heavy(numbers):
                ways.insert(0, self._on_gpu)
        # Each way goes on from where the faster one before it gave up.
        done = 0
        for way in ways:
            if done < len(numbers):
                for frame in way(numbers[done:]):
                    yield int(numbers[done]), Picture(frame, self._converter)
                    done += 1

    def _on_gpu(self, numbers: Array) -> Iterator[VideoFrame]:
        with contextlib.suppress(av.FFmpegError):
            yield from self._by_skipping(numbers, self._gpu)

    def _by_skipping(self, numbers: Array, gpu: str | None = None) -> Iterator[VideoFrame]:
        """Gives up at a frame that does not come: some streams mark frames as keys that are not."""
        done = 0
        for number, frame in self._decode(partial(self._only_needed, numbers), gpu):
            if number > numbers[done]:
                return
            if number == numbers[done]:
                yield frame
                done += 1
                if done == len(numbers):
                    return

    def _by_decoding_all(self, numbers: Array) -> Iterator[VideoFrame]:
        """A frame that does not decode is replaced by the one on show."""
        on_show, last, done = None, -1, 0
        for last, frame in self._decode(self._everything):
            while done < len(numbers) and numbers[done] <= last:
                yield frame if numbers[done] == last or on_show is None else on_show
                done += 1
            if done == len(numbers):
                return
            on_show = frame
        if on_show is None:
            raise ReelseekError(self.damage or "no frame could be decoded")
        if self.damage or self.timeline.seconds[-1] - self.timeline.seconds[last] > 1:
            self.damage = self.damage or f"no frames decode after {self.timeline.seconds[last]:.1f} s"
        else:
            yield from itertools.repeat(on_show, len(numbers) - done)

    def _is_heavy(self, numbers: Array) -> bool:
        """A GPU's decoder is slow to start and to stop, so it pays only on long stretches of large frames."""
        lengths = [last - first + 1 for first, last in self._runs(numbers)]
        return sum(lengths) * self._pixels > _GPU_FROM_PIXELS and sum(lengths) > 8 * len(lengths)

    @contextlib.contextmanager
    def _opened(self, gpu: str | None = None) -> Iterator[tuple[VideoStream, VideoCodecContext]]:
        with open_container(self._path, gpu) as container:
            stream = container.streams[self._index]
            assert isinstance(stream, VideoStream)
            decoder = decoder_of(stream)
            decoder.thread_type, decoder.thread_count = "AUTO", self._threads
            decoder.open(strict=False)
            yield stream, decoder

    def _decodable(self, count: int) -> list[int]:
        """Which of the first ``count`` packets give a sound frame."""
        frames = []
        with self._opened() as (stream, decoder):
            for position, packet in enumerate([*itertools.islice(self._demux(stream), count), None]):
                if packet is not None:
                    packet.pts, packet.dts = position, None
                with contextlib.suppress(av.FFmpegError):
                    frames += [frame.pts for frame in decoder.decode(packet) if not frame.is_corrupt]
        return [position for position in frames if position is not None]

    def _decode(self, feed: Feed, gpu: str | None = None) -> Iterator[tuple[int, VideoFrame]]:
        """Frames with their numbers."""
        with self._opened(gpu) as (stream, decoder):
            counted = -1
            for packet in feed(stream, decoder):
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

    def _demux(self, stream: VideoStream) -> Iterator[Any]:
        # The scan meets the same error, and records it.
        with contextlib.suppress(av.FFmpegError):
            for packet in demux(_container_of(stream), [stream]):
                self._tick()
                yield packet

    def _labelled(self, packet: Any, position: int) -> Any:
        """The decoder hands a packet's stamp to its frame, so the stamp can carry the frame's number."""
        packet.pts, packet.dts = int(self._packets.frame_of[position]), None
        return packet

    def _everything(self, stream: VideoStream, _: VideoCodecContext) -> Iterator[Any]:
        yield from map(self._labelled, self._demux(stream), range(len(self._packets.stamps)))
        yield None

    def _only_needed(self, numbers: Array, stream: VideoStream, decoder: VideoCodecContext) -> Iterator[Any]:
        wanted = set(self._packets.packet_of[numbers].tolist())
        can_seek = stream.container.format.name.startswith(_SEEKS_EXACTLY)
        can_skip = decoder.name in _SKIPS_UNREFERENCED
        source: Iterator[tuple[int, Any]] = enumerate(self._demux(stream))
        position, runs = -1, self._runs(numbers)
        if self._reads_ranges:
            self._expect(runs, stream)
        for first, last in runs:
            if can_seek and first - position > (1 if self._reads_ranges else _SEEK_PAST_PACKETS):
                source = self._from(stream, first)
            for position, packet in source:
                if position >= first:
                    if can_skip:
                        decoder.skip_frame = "DEFAULT" if position in wanted else "NONREF"
                    yield self._labelled(packet, position)
                if position == last:
                    break
            else:
                return
            yield None

    def _expect(self, runs: list[tuple[int, int]], stream: VideoStream) -> None:
        assert isinstance(self._path, S3Object)
        index = stream.index_entries
        self._path.expect((index[first].pos, index[last].pos + index[last].size) for first, last in runs)

    def _from(self, stream: VideoStream, position: int) -> Iterator[tuple[int, Any]]:
        """Packets with their positions, from this one or shortly before. None, if the seek goes astray."""
        try:
            _container_of(stream).seek(int(self._packets.stamps[position]), stream=stream)
        except av.FFmpegError:
            return
        source = self._demux(stream)
        packet = next(source, None)
        landed = None if packet is None else self._position_of(packet, position)
        if landed is not None:
            yield from enumerate(itertools.chain([packet], source), landed)

    def _position_of(self, packet: Any, latest: int) -> int | None:
        """Where a seek landed, if that is shortly before ``latest``."""
        earliest = max(latest - 10_000, 0)
        found = np.flatnonzero(self._packets.stamps[earliest : latest + 1] == packet.pts)
        return earliest + int(found[-1]) if len(found) else None

    def _runs(self, numbers: Array) -> list[tuple[int, int]]:
        """The stretches of packets to decode, each from a key frame to the last packet needed."""
        packets = self._packets
        keys = packets.entries
        ends = packets.packet_of[numbers]
        key_number = np.maximum(np.searchsorted(keys, ends, "right") - 1, 0)
        # In an open group, a frame shown before its key frame also needs the group before.
        leads_its_key = packets.frame_of[keys[key_number]] > numbers
        key_number = np.where(leads_its_key, np.maximum(key_number - 1, 0), key_number)
        runs: list[tuple[int, int]] = []
        for first, last in sorted(zip(keys[key_number].tolist(), ends.tolist(), strict=True)):
            if runs and first <= runs[-1][1] + 1:
                runs[-1] = runs[-1][0], max(runs[-1][1], last)
            else:
                runs.append((first, last))
        return runs


def _container_of(stream: VideoStream) -> InputContainer:
    assert isinstance(stream.container, InputContainer)
    return stream.container
