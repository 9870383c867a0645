"""Bringing timed text from elsewhere into a store. Nothing is committed unless all of it is sound."""

from collections import defaultdict
from pathlib import Path

from reelseek.core.errors import ReelseekError, abridge
from reelseek.core.files import checked_name
from reelseek.core.names import VideoNames
from reelseek.core.tables import END_HEADINGS, START_HEADINGS, VIDEO_HEADINGS, read_table
from reelseek.extract.feature_settings import SUBTITLES
from reelseek.extract.words.subtitle_files import is_subtitle_name, readings_of
from reelseek.store.compaction import tidy
from reelseek.store.exchange.importing import MAX_ID_LENGTH, Transferred
from reelseek.store.feature import TextIdentity
from reelseek.store.naming import ids_named
from reelseek.store.shard import Entry, Video
from reelseek.store.store import Store
from reelseek.store.timed_text import Cue, TimedText
from reelseek.store.writer import ShardWriter

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl")
_COLUMNS = {
    "start_seconds": START_HEADINGS,
    "end_seconds": END_HEADINGS,
    "text": ("words", "word", "transcript", "subtitle", "caption", "sentence"),
}
_LONGEST_LANGUAGE_TAG = len("zh-Hans")


def holds_timed_text(source: Path) -> bool:
    if source.is_dir():
        has_vectors = any(file.suffix.lower() in (".npy", ".pt", ".bin") for file in source.rglob("*"))
        return not has_vectors and bool(_subtitle_files(source))
    if source.suffix.lower() == ".parquet":
        from reelseek.store.exchange.parquet import column_names

        names = column_names(source)
        return "vector" not in names and not names.isdisjoint({"text", *_COLUMNS["text"]})
    return is_subtitle_name(source.name) or source.suffix.lower() in _TABLE_SUFFIXES


def import_text(store: Store, source: Path, name: str, *, video: str | None, overwrite: bool) -> Transferred:
    """Import subtitle files, which are named after their videos, or a table of cues.

    Args:
        video: The stored video that all of it belongs to.
    """
    video_id = None if video is None else ids_named(store, [video])[0]
    if video is not None and video_id is None:
        raise ReelseekError(f"The file '{video}' is not in the store.")
    is_table = not source.is_dir() and not is_subtitle_name(source.name)
    cues = (_table_cues if is_table else _file_cues)(source, store.video_names(), video_id)
    texts = {each: text for each in cues if len(text := TimedText.of(cues[each]))}
    if not texts:
        raise ReelseekError(f"No timed text in '{source}'.")
    if checked_name("feature", name) not in store.text_names():
        store.define(name, TextIdentity(encoder=str(SUBTITLES.spec) if name == SUBTITLES.name else ""))
    feature, videos, features = store.feature(name), store.videos(), store.all_features()
    held = {each: entry.text for each in texts if (entry := feature.get(each)) and len(entry.text)}
    replaced = [each for each, text in held.items() if list(text) != list(texts[each])]
    if replaced and not overwrite:
        raise ReelseekError(
            f"The feature '{name}' already has other words for {abridge(replaced)}. "
            "Import under another --feature, or add --overwrite."
        )
    with ShardWriter(feature) as writer:
        for each, text in texts.items():
            duration = max((entry.duration_seconds for other in features if (entry := other.get(each))), default=0)
            # With the store's record of the file, the words follow it when it moves.
            record = videos[each] if each in videos and not videos[each].is_unread else Video(each)
            writer.add(Entry(record, duration_seconds=duration or float(text.end_seconds.max()), text=text))
    tidy(store)
    return Transferred(len(texts), sum(map(len, texts.values())), name)


def _stored_id(known: VideoNames, name: str) -> str | None:
    return known.resolve([name], where="the store")[name] if known.candidates(name) else None


def _subtitle_files(source: Path) -> list[Path]:
    return sorted(file for file in source.rglob("*") if is_subtitle_name(file.name)) if source.is_dir() else [source]


def _file_cues(source: Path, known: VideoNames, video_id: str | None) -> dict[str, list[Cue]]:
    from reelseek.extract.media.subtitles import named_apart, read_subtitle_file

    tracks = defaultdict(list)
    for file in _subtitle_files(source):
        readings = list(readings_of(file.relative_to(source if source.is_dir() else source.parent).as_posix()))
        stored = ((_stored_id(known, name), track) for name, track in readings)
        # For a video that is still to come, only what looks like a language is taken for a track.
        new = (each for each in readings if file.stem.endswith(f".{each[1]}") and len(each[1]) <= _LONGEST_LANGUAGE_TAG)
        name, track = next((each for each in stored if each[0]), None) or next(new, readings[0])
        tracks[str(video_id or name)].append(read_subtitle_file(file, track))
    return {name: list(named_apart(each)) for name, each in tracks.items()}


def _table_cues(source: Path, known: VideoNames, video_id: str | None) -> dict[str, list[Cue]]:
    required = _COLUMNS if video_id else {"video_id": VIDEO_HEADINGS, **_COLUMNS}
    by_name = defaultdict(list)
    for row in read_table(source, required, {"track": ("language", "lang")}):
        name, start, end = video_id or row.cells["video_id"], row.seconds("start_seconds"), row.seconds("end_seconds")
        if not row.cells["text"]:
            continue
        if not 0 < len(name) <= MAX_ID_LENGTH or "\0" in name:
            raise ReelseekError(f"{row.place}: a video_id must be text of 1 to {MAX_ID_LENGTH} characters.")
        if start is None or end is None or end < start:
            raise ReelseekError(f"{row.place}: the text needs a start_seconds, and an end_seconds that is no earlier.")
        by_name[name].append(Cue(start, end, row.cells["text"], row.cells["track"]))
    cues = defaultdict[str, list[Cue]](list)
    for name, each in by_name.items():
        cues[_stored_id(known, name) or name] += each
    return cues
