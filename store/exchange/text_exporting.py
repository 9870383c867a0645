"""Writing a text feature as subtitle files or a table."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reelseek.core.errors import ReelseekError, unknown
from reelseek.core.files import atomic, refuse_to_replace, write_bytes
from reelseek.core.names import without_video_suffix
from reelseek.store.exchange.exporting import in_order_of_id, new_folder
from reelseek.store.exchange.importing import Transferred
from reelseek.store.exchange.named_arrays import safe_name
from reelseek.store.exchange.subtitles import as_subtitles, write_table
from reelseek.store.feature import Feature, keys_of
from reelseek.store.naming import ids_named
from reelseek.store.store import Store
from reelseek.store.timed_text import TimedText

_SUBTITLE_FORMATS = ("srt", "vtt")


def text_to_export(store: Store, name: str | None, target: Path, format: str | None) -> Feature | None:
    """The text feature that an export means, or ``None`` if it means vectors."""
    names = store.text_names()
    as_subtitles = (format or target.suffix.lower()[1:]) in _SUBTITLE_FORMATS
    if name:
        feature = store.feature(name)
        if as_subtitles and not feature.identity.is_text:
            raise ReelseekError(f"Feature '{name}' holds vectors, and subtitles are made of timed text.")
        return feature if feature.identity.is_text else None
    if not as_subtitles and (store.feature_names() or not names):
        return None
    if len(names) != 1:
        raise ReelseekError(f"Say which --feature to export. The store's timed text is: {', '.join(names) or 'none'}.")
    return store.feature(names[0])


def export_text(
    feature: Feature, target: Path, *, video: str | None, format: str | None, overwrite: bool
) -> Transferred:
    """A folder gets a file for each track of each video, named so that players and ``extract`` pair them."""
    format = format or target.suffix.lower()[1:] or "srt"
    if format not in (*_SUBTITLE_FORMATS, "parquet"):
        raise unknown("format for timed text", format, (*_SUBTITLE_FORMATS, "parquet"))
    positions = feature.usable[feature.frame_counts(feature.usable) > 0]
    if video is not None:
        positions = np.intersect1d(positions, feature.find(keys_of([ids_named(feature.store, [video])[0] or ""])))
    if not len(positions):
        raise ReelseekError(f"Feature '{feature.name}' has no words" + (f" for '{video}'." if video else "."))
    positions = in_order_of_id(feature, positions)
    texts = list(zip(feature.ids(positions), map(feature.text, positions.tolist()), strict=True))
    if format == "parquet":
        refuse_to_replace(target, overwrite=overwrite)
        with atomic(target) as aside:
            write_table(aside, texts)
    elif target.suffix.lower()[1:] in _SUBTITLE_FORMATS:
        refuse_to_replace(target, overwrite=overwrite)
        write_bytes(target, as_subtitles(_only_track(texts), format).encode())
    else:
        with new_folder(target) as folder:
            _write_files(folder, texts, format)
    return Transferred(len(texts), sum(len(text) for _, text in texts), feature.name)


def _only_track(texts: Sequence[tuple[str, TimedText]]) -> TimedText:
    (video_id, text), *others = texts
    if others:
        raise ReelseekError(f"{len(texts):,} videos have words. Name one with --video, or export to a folder.")
    if len(text.by_track()) > 1:
        raise ReelseekError(f"'{video_id}' has {len(text.by_track())} tracks of words. Export to a folder.")
    return text


def _write_files(folder: Path, texts: Sequence[tuple[str, TimedText]], format: str) -> None:
    stems = [without_video_suffix(video_id).casefold() for video_id, _ in texts]
    distinct, counts = np.unique(stems, return_counts=True)
    shared = set(distinct[counts > 1].tolist())
    for stem, (video_id, text) in zip(stems, texts, strict=True):
        name = safe_name(video_id if stem in shared else without_video_suffix(video_id))
        for track, cues in text.by_track().items():
            path = folder / ".".join(filter(None, [name, re.sub(r"[^\w .-]", "_", track), format]))
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(as_subtitles(cues, format).encode())
