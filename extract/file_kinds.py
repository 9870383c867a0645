"""What a file or folder met in a scan is, from its name and at most its first bytes."""

import re
from collections.abc import Callable
from enum import StrEnum

from PIL import Image

from reelseek.core.names import VIDEO_SUFFIXES, suffix_of
from reelseek.core.places import file_at


class Reason(StrEnum):
    """Why a scan passes over something."""

    HIDDEN = "hidden"
    BIN = "in a recycle bin or snapshot"
    COPY = "proxy, preview or cache"
    UNFINISHED = "unfinished download"
    PICTURE = "picture, not in a frame sequence"
    PICTURE_IN_BUCKET = "picture in a bucket, where frame sequences are not read"
    OTHER = "not a video"


_BIN_FOLDERS = re.compile(
    r"[$@#]recycle(\.bin)?|recycle[rd]|network trash folder|trashbox|lost\+found|system volume information"
    r"|[#~@]snapshots?|@recently-snapshot|@sharesnap|@gmt-[\d.-]+",
    re.I,
)
_COPY_FOLDERS = re.compile(
    # Of NASes and media servers
    r"@eadir|@transcode|@__thumb|@tmp|__macosx|plex versions|.*\.trickplay|node_modules"
    # Of Final Cut and iMovie; Premiere and Lightroom; Resolve and Blender
    r"|transcoded media|proxy media|render files|analysis files|imovie cache|imovie thumbnails"
    r"|adobe premiere pro (video|audio) previews|adobe premiere pro preview files|media cache files|.*\.(prv|lrdata)"
    r"|cacheclip|optimizedmedia|proxymedia|bl_proxy",
    re.I,
)
_PROXY_SUFFIXES = ("lrv", "lrf")
_UNFINISHED_SUFFIXES = ("part", "partial", "filepart", "crdownload", "download", "tmp", "!qb", "!ut")
_ALSO_SOURCE_CODE = ("ts", "mts", "mod")
# In the same containers as video.
_SOUND_AND_PHOTO_SUFFIXES = ("m4a", "m4b", "m4p", "m4r", "mka", "wma", "weba", "cr3", "hif")
# So common beside videos that opening each would slow a scan.
_SIDECAR_SUFFIXES = ("txt", "json", "xml", "xmp", "srt", "vtt", "nfo", "csv", "npy", "aae", "mp3", "wav")
_DATA_SUFFIXES = ("parquet", "jsonl", "tsv", "npz", "pt", "h5", "tar", "gz", "zip", "pdf", "log")
_BY_SUFFIX: dict[str, Reason | None] = {
    **dict.fromkeys((*VIDEO_SUFFIXES, "mjpg", "dav")),
    **dict.fromkeys(_PROXY_SUFFIXES, Reason.COPY),
    **dict.fromkeys(_UNFINISHED_SUFFIXES, Reason.UNFINISHED),
    **dict.fromkeys((*_SOUND_AND_PHOTO_SUFFIXES, *_SIDECAR_SUFFIXES, *_DATA_SUFFIXES), Reason.OTHER),
}
_ANIMATED_SUFFIXES = ("png", "apng", "webp", "avif")
HEAD_BYTES = 2048
_VIDEO_HEAD = re.compile(
    rb"""
      ....(ftyp(?!heic|heix|mif1|avif|crx\ |M4[ABP]\ )|moov|mdat)   # MP4 and QuickTime
    | \x1a\x45\xdf\xa3                                              # Matroska
    | RIFF....(AVI\ |AMV\ |CDXA)                                    # AVI and Video CD
    | \x00\x00\x01\xba[\x21-\x7f] | \x00\x00\x01\xb3                # MPEG program and video streams
    | \x00{2,3}\x01([\x27\x47\x67][\x42\x4d\x58\x64\x6e\x7a\xf4]|\x09.\x00\x00|\x40\x01\x0c)   # raw H.264 and HEVC
    | \x30\x26\xb2\x75\x8e\x66 | \xb7\xd8\x00\x20\x37\x49           # ASF and WTV
    | \x06\x0e\x2b\x34\x02\x05 | FLV\x01 | DHAV | DAHUA | IMKH      # MXF, Flash, Dahua and Hikvision
    | nut/multimedia | BIK[b-k] | NSV[fs]
    """,
    re.VERBOSE | re.DOTALL,
)
# A transport stream may begin anywhere. Each packet opens with "G", and Blu-ray puts four bytes between them.
_TRANSPORT_PACKETS = re.compile(rb".{0,191}?((G.{187}){8}|(G.{191}){8})", re.DOTALL)


def why_not_enter(folder_name: str) -> Reason | None:
    if _BIN_FOLDERS.fullmatch(folder_name):
        return Reason.BIN
    if _COPY_FOLDERS.fullmatch(folder_name):
        return Reason.COPY
    return Reason.HIDDEN if folder_name[0] == "." else None


def goes_by_content(name: str) -> bool:
    """Whether a file that is not an image must be looked into."""
    suffix = suffix_of(name)
    return suffix in _ALSO_SOURCE_CODE or suffix not in _BY_SUFFIX


def why_not_a_video(name: str, read_head: Callable[[], bytes | None]) -> Reason | None:
    """For a file that is not an image. One named as a video is tried whatever it holds, so that damage is reported."""
    if not goes_by_content(name):
        return _BY_SUFFIX[suffix_of(name)]
    head = read_head()
    if suffix_of(name) in _ALSO_SOURCE_CODE:
        return Reason.OTHER if head is not None and b"\0" not in head and not _opens_a_video(head) else None
    return None if _opens_a_video(head or b"") else Reason.OTHER


def head_of(path: str) -> bytes | None:
    """``None`` where there is nothing to read, or reading might wait for ever, as on a pipe."""
    source = file_at(path)
    try:
        if not source.is_file():
            return None
        with source.open("rb") as file:
            return file.read(HEAD_BYTES)
    except OSError:
        return None


def _opens_a_video(head: bytes) -> bool:
    if _VIDEO_HEAD.match(head):
        return True
    # Text, or one byte over and over, also has a "G" at every step.
    return b"\0" in head and bool(_TRANSPORT_PACKETS.match(head))


def is_animation(path: str) -> bool:
    """Whether an image is an animated WebP, PNG or AVIF."""
    if suffix_of(path) not in _ANIMATED_SUFFIXES or not (head := head_of(path)):
        return False
    if head.startswith(b"RIFF"):
        return head[12:16] == b"VP8X" and len(head) > 20 and bool(head[20] & 2)
    if head[4:8] == b"ftyp":
        return b"avis" in head[: int.from_bytes(head[:4])]
    try:
        with file_at(path).open("rb") as file, Image.open(file, formats=["PNG"]) as image:
            return getattr(image, "is_animated", False)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False
