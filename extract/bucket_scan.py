"""Finding the videos in a bucket, by the rules for a folder. Either all of it is listed, or an error is raised."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from reelseek.core import s3
from reelseek.core.names import VIDEO_SUFFIXES, suffix_of
from reelseek.core.places import REQUESTS_AT_ONCE, look_up
from reelseek.core.spool import Spool
from reelseek.extract.file_kinds import HEAD_BYTES, Reason, goes_by_content, why_not_a_video, why_not_enter
from reelseek.extract.found import Found, without_proxies
from reelseek.extract.frame_folders import is_image
from reelseek.extract.words.subtitle_files import SubtitleFile, is_subtitle_name, subtitles_among
from reelseek.store.library import PassedOver

Objects = Mapping[str, s3.Stat]


def scan_bucket(source: str, passed_over: list[PassedOver]) -> Iterable[Found] | None:
    """The videos below a prefix, or else the one object with that key. ``None`` if there is neither."""
    try:
        listing, denial = s3.read_listing(source, partial(_scanned, source)), None
    except PermissionError as error:
        listing, denial = None, error
    if listing:
        return without_proxies(_listed_videos(*listing, passed_over), passed_over)
    try:
        named = objects_named({source: source.rpartition("/")[2]}) if s3.split(source)[1] else []
    except PermissionError as error:
        named, denial = [], denial or error
    if denial and not named:
        bucket = s3.SCHEME + s3.split(source)[0]
        raise s3.Unreachable(f"Cannot read {bucket}: {denial.strerror}. Check the credentials and their rights.")
    return named or None


def objects_named(names: Mapping[str, str]) -> list[Found]:
    """Those that exist of some objects, whose names as videos are given by address."""
    objects = look_up(names, beside=lambda address: is_subtitle_name(address.rpartition("/")[2]))
    videos = [_found(name, address, objects[address]) for address, name in names.items() if address in objects]
    files_of = _subtitle_files(videos, {address: stat for address, stat in objects.items() if address not in names})
    return [video.with_subtitles(files_of.get(video.path, ())) for video in videos]


def _found(name: str, address: str, stat: s3.Stat) -> Found:
    return Found(name, address, stat.st_size, stat.st_mtime_ns)


def _scanned(source: str, pages: Iterator[Objects]) -> "tuple[Spool[Found], Objects, _Tally] | None":
    videos, subtitle_files, passed = Spool[Found](), dict[str, s3.Stat](), _Tally()
    is_empty = True
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        for page in pages:
            # The prefix's own folder marker is listed under its name.
            objects = {address: stat for address, stat in page.items() if address != source}
            is_empty = is_empty and not objects
            entered = [address for address in objects if passed.enters(source, address)]
            unknown = [address for address in entered if _needs_a_look(address)]
            heads = dict(zip(unknown, pool.map(_head, unknown, map(objects.__getitem__, unknown)), strict=True))
            for address in entered:
                name, stat = address.rpartition("/")[2], objects[address]
                if is_subtitle_name(name):
                    subtitle_files[address] = stat
                elif reason := _why_not(name, heads.get(address)):
                    passed.add(address, reason, stat)
                else:
                    videos.append(_found(address[len(source) + 1 :], address, stat))
    return None if is_empty else (videos, subtitle_files, passed)


def _listed_videos(
    videos: Spool[Found], subtitle_files: Objects, passed: "_Tally", passed_over: list[PassedOver]
) -> Iterator[Found]:
    files_of = _subtitle_files(videos, subtitle_files) if subtitle_files else {}
    for address in subtitle_files.keys() - {file.path for files in files_of.values() for file in files}:
        passed.add(address, Reason.OTHER, subtitle_files[address])
    passed_over += passed.summary()
    return (video.with_subtitles(files_of.get(video.path, ())) for video in videos)


def _needs_a_look(address: str) -> bool:
    name = address.rpartition("/")[2]
    return name[0] != "." and not is_image(name) and not is_subtitle_name(name) and goes_by_content(name)


def _head(address: str, stat: s3.Stat) -> bytes | None:
    try:
        return bytes(s3.fetch(address, stat.etag, 0, min(stat.st_size, HEAD_BYTES))) if stat.st_size else b""
    except OSError:
        return None


def _why_not(name: str, head: bytes | None) -> Reason | None:
    if name[0] == ".":
        return Reason.HIDDEN
    return Reason.PICTURE_IN_BUCKET if is_image(name) else why_not_a_video(name, lambda: head)


def _subtitle_files(videos: Iterable[Found], candidates: Objects) -> dict[str, tuple[SubtitleFile, ...]]:
    """By the address of their video."""
    in_folder, names = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for address in candidates:
        in_folder[address.rpartition("/")[0]].append(address)
    for folder, _, name in (video.path.rpartition("/") for video in videos):
        if folder in in_folder:
            names[folder].append(name)
    return {
        f"{folder}/{name}": files
        for folder in names
        for name, files in subtitles_among(names[folder], in_folder[folder], candidates.__getitem__).items()
    }


class _Tally:
    """What was passed over, counted by folder so that a million pictures take no room."""

    def __init__(self) -> None:
        self._counts = Counter[tuple[str, Reason]]()
        self._lone: dict[tuple[str, Reason], str] = {}

    def enters(self, source: str, address: str) -> bool:
        """Whether a scan goes into every folder on the way to an object. If not, the object is counted."""
        folder = source
        for name in address[len(source) + 1 :].split("/")[:-1]:
            folder = f"{folder}/{name}"
            if reason := why_not_enter(name):
                self._counts[folder, reason] += 1
                return False
        return True

    def add(self, address: str, reason: Reason, stat: s3.Stat) -> None:
        folder, _, name = address.rpartition("/")
        is_marker = not stat.st_size and "." not in name
        if not is_marker and (reason is not Reason.HIDDEN or suffix_of(name) in VIDEO_SUFFIXES):
            self._counts[folder, reason] += 1
            self._lone[folder, reason] = address

    def summary(self) -> list[PassedOver]:
        return [
            PassedOver(self._lone.get((folder, reason), folder) if count == 1 else folder, reason.value, count)
            for (folder, reason), count in self._counts.items()
        ]
