"""A pass over a file's packets, without decoding, that finds what frames it really holds."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError
from reelseek.extract.media.containers import check_length, demux, may_jump
from reelseek.extract.sampling import Timeline

MAX_PACKETS = 25_000_000
_UNKNOWN = np.iinfo(np.int64).min
# Sound and pictures seldom end together, and headers round.
_SLACK_SECONDS = 1


@dataclass(frozen=True)
class Packets:
    """A video stream's packets in file order. Frames are numbered in the order that they are shown.

    Attributes:
        start_seconds: When the first frame is shown, on the file's own clock.
        stamps: Each packet's presentation time stamp, as the file has it.
        frame_of: Each packet's frame number, or -1 if it shows none.
        packet_of: Each frame's packet.
        entries: The packets at which decoding can begin.
        labelled: Whether the stamps tell which frame a packet holds. In AVI with B-frames they do not.
        damage: Why the file ends early, if it does.
    """

    timeline: Timeline
    start_seconds: float
    stamps: Array
    frame_of: Array
    packet_of: Array
    entries: Array
    labelled: bool
    damage: str


def scan(
    container: InputContainer, stream: VideoStream, tick: Callable[[], None], decodable: Callable[[int], list[int]]
) -> Packets:
    """Headers lie about frame counts and lengths, so count.

    Args:
        tick: Called as a sign of life.
        decodable: Decodes so many opening packets, and tells which of them gave a sound frame.
    """
    table, ends, damage = _read_packets(container, stream, tick)
    if not len(table):
        raise ReelseekError(damage or "the video stream holds no frames")
    stamps, decode_stamps, lengths, is_key, discarded = table.T
    is_key = is_key.astype(bool)
    tick_seconds = float(stream.time_base or 1)
    usual = 1 / (float(stream.guessed_rate or stream.average_rate or 25) * tick_seconds)
    timed = stamps != _UNKNOWN
    reordered_avi = container.format.name == "avi" and stream.codec_context.has_b_frames
    ticks = stamps.astype(float)
    if may_jump(container):
        ticks[timed] = _mend_jumps(ticks[timed], decode_stamps[timed], usual, 10 / tick_seconds)
    labelled = bool(timed.mean() > 0.4 and len(np.unique(ticks[timed])) > 0.9 * timed.sum() and not reordered_avi)
    if not labelled:
        rising = (decode_stamps != _UNKNOWN).all() and (np.diff(decode_stamps) > 0).all()
        ticks = decode_stamps.astype(float) if rising else np.arange(len(table)) * usual
    shown = (discarded == 0) & timed if labelled else discarded == 0
    # Frames before the first key frame may lean on others that were cut away. Only the decoder can tell.
    first_key = int(np.argmax(is_key))
    leading = np.flatnonzero(shown & ((np.arange(len(table)) < first_key) | (ticks < ticks[first_key])))
    if len(leading):
        shown[leading] = np.isin(leading, decodable(int(leading[-1]) + 1))
    if not shown.any():
        raise ReelseekError(damage or "the video stream shows no frames")
    packet_of = np.flatnonzero(shown)[np.argsort(ticks[shown], kind="stable")]
    frame_of = np.full(len(table), -1)
    frame_of[packet_of] = np.arange(len(packet_of))
    start = float(ticks[packet_of[0]] * tick_seconds)
    seconds = (ticks[packet_of] - ticks[packet_of[0]]) * tick_seconds
    duration = float(seconds[-1] + (lengths[packet_of[-1]] or usual) * tick_seconds)
    duration += 0 if damage else _sound_after(container, stream, ends)
    check_length(duration)
    timeline = Timeline(seconds, duration, np.flatnonzero(is_key[packet_of] & labelled))
    entries = np.flatnonzero(is_key)
    if shown[:first_key].any():
        entries = np.concatenate([[0], entries])
    return Packets(timeline, start, stamps, frame_of, packet_of, entries, labelled, damage)


@dataclass
class _End:
    """How far a stream has got, in its own ticks: its furthest and latest stamps, and the sum of its lengths."""

    furthest: int
    latest: int
    played: int = 0


def _read_packets(
    container: InputContainer, stream: VideoStream, tick: Callable[[], None]
) -> tuple[Array, dict[int, _End], str]:
    rows = array("q")
    ends: dict[int, _End] = {}
    damage, corrupt, wanted = "", False, stream.index
    try:
        for packet in demux(container, list(container.streams)):
            tick()
            pts, dts, length, index = packet.pts, packet.dts, max(packet.duration or 0, 0), packet.stream_index
            stamp = dts if pts is None else pts
            if stamp is not None:
                end = ends.get(index) or ends.setdefault(index, _End(stamp, stamp))
                end.latest = stamp + length
                end.furthest = max(end.furthest, end.latest)
                end.played += length
            if index == wanted:
                corrupt = packet.is_corrupt
                stamps = (_UNKNOWN if pts is None else pts, _UNKNOWN if dts is None else dts)
                rows.extend((*stamps, length, packet.is_keyframe, packet.is_discard))
                if len(rows) > 5 * MAX_PACKETS:
                    raise ReelseekError(f"over the limit of {MAX_PACKETS:,} frames")
    except av.FFmpegError as error:
        damage = f"reading stopped early: {error.strerror}"
    table = np.array(rows, np.int64).reshape(-1, 5)
    if corrupt:
        return table[:-1], ends, "the file is cut short"
    return table, ends, damage or _shortfall(container, ends)


def _shortfall(container: InputContainer, ends: dict[int, _End]) -> str:
    """Sound may outlast the pictures, so a file is short only if all its streams end early."""
    if not container.duration or not ends or may_jump(container):
        return ""
    declared = container.duration / av.time_base
    found = max(end.furthest * float(container.streams[index].time_base or 0) for index, end in ends.items())
    return f"the file is cut short: {found:.1f} of {declared:.1f} s" if found < declared - _SLACK_SECONDS else ""


def _sound_after(container: InputContainer, stream: VideoStream, ends: dict[int, _End]) -> float:
    """For how many seconds the sound goes on after the last picture, which a player holds meanwhile."""

    def last_seconds(index: int) -> float:
        stamp = ends[index].latest if may_jump(container) else ends[index].furthest
        return stamp * float(container.streams[index].time_base or 0)

    longest = 0.0
    for sound in container.streams.audio:
        if sound.index in ends and stream.index in ends:
            overhang = last_seconds(sound.index) - last_seconds(stream.index)
            # More than the whole sound lasts would be a stray stamp.
            if _SLACK_SECONDS < overhang <= ends[sound.index].played * float(sound.time_base or 0) + _SLACK_SECONDS:
                longest = max(longest, overhang)
    return longest


def _mend_jumps(ticks: Array, decode_stamps: Array, step: float, longest_gap: float) -> Array:
    """Joined transport streams restart or leap in time; a player carries straight on."""
    known = np.flatnonzero(decode_stamps != _UNKNOWN)
    gaps = np.diff(decode_stamps[known])
    parts = np.split(ticks, known[1:][(gaps <= 0) | (gaps > longest_gap)])
    for number in range(1, len(parts)):
        parts[number] = parts[number] - parts[number].min() + parts[number - 1].max() + step
    return np.concatenate(parts)
