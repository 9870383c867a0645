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
from reelseek.extract.sampling import Timeline

MAX_HOURS = 48
MAX_PACKETS = 25_000_000
_UNKNOWN = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Packets:
    """A video stream's packets in file order. Frames are numbered in the order that they are shown.

    Attributes:
        stamps: Each packet's presentation time stamp, as the file has it.
        frame_of: Each packet's frame number, or -1 if it shows none.
        packet_of: Each frame's packet.
        labelled: Whether the stamps tell which frame a packet holds. In AVI with B-frames they do not.
        damage: Why the file ends early, if it does.
    """

    timeline: Timeline
    stamps: Array
    frame_of: Array
    packet_of: Array
    is_key: Array
    labelled: bool
    damage: str


def may_jump(container: InputContainer) -> bool:
    """Whether the format lets time stamps restart, which also makes its stated length a guess."""
    return bool(container.format.flags & av.format.Flags.ts_discont.value)  # type: ignore[operator]


def check_length(seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise ReelseekError(f"{seconds / 3600:,.0f} hours long, over the limit of {MAX_HOURS}")


def scan(container: InputContainer, stream: VideoStream, tick: Callable[[], None]) -> Packets:
    """Headers lie about frame counts and lengths, so count. ``tick`` is called as a sign of life."""
    table, damage = _read_packets(container, stream, tick)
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
    shown = (timed | (not labelled)) & (discarded == 0)
    first_key = int(np.argmax(is_key))
    shown &= (np.arange(len(table)) >= first_key) & (ticks >= ticks[first_key])
    if not shown.any():
        raise ReelseekError(damage or "the video stream shows no frames")
    packet_of = np.flatnonzero(shown)[np.argsort(ticks[shown], kind="stable")]
    frame_of = np.full(len(table), -1)
    frame_of[packet_of] = np.arange(len(packet_of))
    seconds = (ticks[packet_of] - ticks[packet_of[0]]) * tick_seconds
    duration = float(seconds[-1] + (lengths[packet_of[-1]] or usual) * tick_seconds)
    check_length(duration)
    keyframes = np.flatnonzero(is_key[packet_of] & labelled)
    return Packets(Timeline(seconds, duration, keyframes), stamps, frame_of, packet_of, is_key, labelled, damage)


def _read_packets(container: InputContainer, stream: VideoStream, tick: Callable[[], None]) -> tuple[Array, str]:
    rows = array("q")
    reached: dict[int, int] = {}
    damage, corrupt, wanted = "", False, stream.index
    try:
        for packet in container.demux():
            tick()
            if not packet.size:
                continue
            pts, dts, length, index = packet.pts, packet.dts, max(packet.duration or 0, 0), packet.stream_index
            if (stamp := dts if pts is None else pts) is not None:
                reached[index] = max(reached.get(index, 0), stamp + length)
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
        return table[:-1], "the file is cut short"
    return table, damage or _shortfall(container, reached)


def _shortfall(container: InputContainer, reached: dict[int, int]) -> str:
    """Sound may outlast the pictures, so a file is short only if all its streams end early."""
    if not container.duration or not reached or may_jump(container):
        return ""
    declared = container.duration / av.time_base
    found = max(stamp * float(container.streams[index].time_base or 0) for index, stamp in reached.items())
    return f"the file is cut short: {found:.1f} of {declared:.1f} s" if found < declared - 1 else ""


def _mend_jumps(ticks: Array, decode_stamps: Array, step: float, longest_gap: float) -> Array:
    """Joined transport streams restart or leap in time; a player carries straight on."""
    known = np.flatnonzero(decode_stamps != _UNKNOWN)
    gaps = np.diff(decode_stamps[known])
    parts = np.split(ticks, known[1:][(gaps <= 0) | (gaps > longest_gap)])
    for number in range(1, len(parts)):
        parts[number] = parts[number] - parts[number].min() + parts[number - 1].max() + step
    return np.concatenate(parts)
