"""Opening a file with FFmpeg, and choosing the streams that hold its pictures."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.stream import Discard, Disposition, Stream
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from reelseek.core.errors import ReelseekError
from reelseek.core.objects import ObjectReader, S3Object
from reelseek.core.places import File
from reelseek.core.s3 import Unreachable

MAX_HOURS = 48
MAX_PIXELS = 8192 * 8192
MAX_BYTES = 4 << 40
MAX_CAMERAS = 16

# FFmpeg goes by content, not by name, and would follow a playlist to other files or draw a text file as a video.
_VIDEO_FORMATS = (
    *("mov", "matroska", "avi", "mpegts", "mpeg", "asf", "flv", "live_flv", "ogg", "mxf", "gxf", "lxf", "rm", "nut"),
    *("wtv", "ty", "pva", "nuv", "nsv", "dv", "swf", "gif", "apng", "ivf", "yuv4mpegpipe", "cine", "r3d", "ser"),
    *("dhav", "hxvs", "ifv", "iv8", "mxg", "nc", "lvf", "sdr2", "ingenient", "bink", "smk", "flic", "roq", "kux"),
    *("h261", "h263", "h264", "hevc", "vvc", "evc", "av1", "obu", "vc1", "m4v", "mpegvideo", "mjpeg", "mpjpeg"),
    *("dirac", "dnxhd", "cavsvideo", "avs2", "avs3", "apv"),
)
_PICTURE_FORMATS = ("jpeg_pipe", "png_pipe", "webp_pipe", "bmp_pipe", "tiff_pipe", "exr_pipe", "dpx_pipe")
_NOT_FOOTAGE = Disposition.attached_pic | Disposition.timed_thumbnails
_PACKETS_TO_SHOW_MOTION = 2000
_SMALLEST_CAMERA_SHARE = 1 / 36
_LEAST_INDEXED_SHARE = 0.9
_ZEROS_AT_ONCE = 1 << 20


def open_container(path: File, gpu: str | None = None) -> InputContainer:
    """Open a file that holds its own pictures, refusing at once what is past the limits."""
    size = path.stat().st_size
    if not 0 < size <= MAX_BYTES:
        raise ReelseekError(f"over the limit of {MAX_BYTES >> 40} TiB" if size else "the file is empty")
    container = _open(path, gpu)
    if container.format.name != "mpegts":
        return container
    container.close()
    # A broadcast may move its pictures to another stream midway. PyAV warns of this option in any other format.
    return _open(path, gpu, merge_pmt_versions="1")


@contextlib.contextmanager
def open_index(source: S3Object) -> Iterator[InputContainer]:
    """A file that ``is_indexed``, whose packets have their true stamps and sizes but hold zeros. None is fetched."""
    reader = ObjectReader(source)
    # A parser would take the zeros' word on which are key frames.
    options = {"fflags": "+noparse"}
    with av.open(reader, "r", "mov", container_options=options, buffer_size=_ZEROS_AT_ONCE) as container:
        reader.gives_zeros = True
        yield container


def is_mp4(container: InputContainer) -> bool:
    """Or QuickTime, or another of their family."""
    return container.format.name.startswith("mov,")


def is_indexed(container: InputContainer) -> bool:
    """Whether the header lists the packets of nearly all the file. That of a fragmented MP4 may not."""
    sizes = (entry.size for stream in container.streams for entry in stream.index_entries)
    return is_mp4(container) and sum(sizes) >= _LEAST_INDEXED_SHARE * (container.size or 0)


def _open(path: File, gpu: str | None, **options: str) -> InputContainer:
    options |= {"format_whitelist": ",".join((*_VIDEO_FORMATS, *_PICTURE_FORMATS)), "protocol_whitelist": "file"}
    accelerator = HWAccel("cuda", gpu, allow_software_fallback=True) if gpu is not None else None
    try:
        source = ObjectReader(path) if isinstance(path, S3Object) else str(path.absolute())
        return av.open(source, "r", container_options=options, hwaccel=accelerator)
    except (av.InvalidDataError, av.ArgumentError, av.EOFError) as error:
        raise ReelseekError("not a video, or its header or index is missing") from error


def is_video_file(path: File) -> bool:
    """Whether a path is a regular file with a video's header. Playlists, text, sound and stills are not."""
    try:
        if not path.is_file():
            return False
        with open_container(path) as container:
            return container.format.name not in _PICTURE_FORMATS and bool(_picture_streams(container))
    except Unreachable:
        raise
    except (ReelseekError, av.FFmpegError, OSError):
        return False


def camera_streams(path: File, container: InputContainer) -> list[VideoStream]:
    """The streams that hold footage, the main one first. Covers, thumbnails and masks are left out."""
    streams = _picture_streams(container)
    if not streams:
        raise ReelseekError("no video stream")
    streams = [stream for stream in streams if stream.codec_context is not None]
    if not streams:
        raise ReelseekError("no decoder for this video's codec")
    if len(streams) > 1:
        streams = _cameras_among(path, streams)
    if len(streams) > MAX_CAMERAS:
        raise ReelseekError(f"{len(streams)} video streams, over the limit of {MAX_CAMERAS}")
    for stream in streams:
        if pixels_of(stream) > MAX_PIXELS:
            size = f"{stream.codec_context.width}x{stream.codec_context.height}"
            raise ReelseekError(f"{size} is over the limit of {MAX_PIXELS:,} pixels")
    if not may_jump(container):
        # Some formats state where the stamps end, not how long they run.
        check_length(((container.duration or 0) - max(container.start_time or 0, 0)) / av.time_base)
    return streams


def pixels_of(stream: VideoStream) -> int:
    return stream.codec_context.width * stream.codec_context.height


def text_streams(container: InputContainer) -> list[Any]:
    """Subtitles that are pictures, as on a DVD, are left out."""
    return [each for each in container.streams.subtitles if each.codec_context and each.codec_context.codec.text_sub]


def _picture_streams(container: InputContainer) -> list[VideoStream]:
    return [stream for stream in container.streams.video if not stream.disposition & _NOT_FOOTAGE]


def _cameras_among(path: File, streams: list[VideoStream]) -> list[VideoStream]:
    moving = _streams_that_move(path, {stream.index for stream in streams})
    streams = [stream for stream in streams if stream.index in moving] or streams
    main = max(streams, key=pixels_of)

    def is_camera(stream: VideoStream) -> bool:
        is_mask = _is_grey(stream) and not _is_grey(main)
        return not is_mask and pixels_of(stream) >= _SMALLEST_CAMERA_SHARE * pixels_of(main)

    return [main, *(stream for stream in streams if stream is not main and is_camera(stream))]


def _is_grey(stream: VideoStream) -> bool:
    return (stream.codec_context.pix_fmt or "").startswith("gray")


def _streams_that_move(path: File, indexes: set[int]) -> set[int]:
    """Those with a second frame. A cover is often not marked as one, and headers' frame counts are not to be had."""
    counts = Counter[int]()
    with open_container(path) as container, contextlib.suppress(av.FFmpegError):
        packets = demux(container, [container.streams[index] for index in indexes])
        for packet in itertools.islice(packets, _PACKETS_TO_SHOW_MOTION):
            counts[packet.stream_index] += 1
            if all(counts[index] > 1 for index in indexes):
                break
    return {index for index in indexes if counts[index] > 1}


def demux(container: InputContainer, streams: Sequence[Stream]) -> Iterator[Any]:
    """The packets of some streams that hold data."""
    if is_mp4(container):
        # Its index lets FFmpeg pass over the other streams' bytes.
        wanted = {stream.index for stream in streams}
        for stream in container.streams:
            stream.discard = Discard.default if stream.index in wanted else Discard.all
    # After the last packet, PyAV looks up each stream, and fails on any that began after the file was opened.
    with contextlib.suppress(IndexError):
        for packet in container.demux(list(streams)):
            if packet.size:
                yield packet


def decoder_of(stream: VideoStream) -> VideoCodecContext:
    """WebM keeps transparency beside the pictures, where only libvpx looks for it."""
    library = {"vp8": "libvpx", "vp9": "libvpx-vp9"}.get(stream.codec_context.name)
    has_alpha = "1" in (stream.metadata.get("alpha_mode"), stream.metadata.get("ALPHA_MODE"))
    decoder = av.CodecContext.create(library, "r") if library and has_alpha else stream.codec_context
    assert isinstance(decoder, VideoCodecContext)
    decoder.options = {"max_pixels": str(MAX_PIXELS)}
    return decoder


def may_pass(error: Exception) -> bool:
    """Whether an error is certainly the system's and not the file's. FFmpeg uses the system's numbers for both."""
    from_the_system = isinstance(error, OSError) and error.errno is not None and not isinstance(error, av.FFmpegError)
    return from_the_system or isinstance(error, MemoryError | Unreachable)


def may_jump(container: InputContainer) -> bool:
    """Whether the format lets time stamps restart, which also makes its stated length a guess."""
    return bool(container.format.flags & av.format.Flags.ts_discont.value)


def check_length(seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise ReelseekError(f"{seconds / 3600:,.0f} hours long, over the limit of {MAX_HOURS}")
