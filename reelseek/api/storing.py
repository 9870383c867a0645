"""The verbs that fill and look after a store."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike
from reelseek.core.hardware import Hardware, Precision
from reelseek.store.location import store_path
from reelseek.store.store import Store

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from reelseek.extract.outcome import Outcome
    from reelseek.store.compaction import CompactReport
    from reelseek.store.exchange.importing import Transferred
    from reelseek.store.maintenance import CheckReport
    from reelseek.store.shard import Video
    from reelseek.store.summary import StoreInfo


def as_names(names: str | Sequence[str]) -> list[str]:
    """Names given as a list, or as one string with commas."""
    return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else list(names)


class Storing:
    def __init__(self, store: PathLike | None = None, *, device: str = "auto", precision: Precision = "auto") -> None:
        self.path, self.hardware = store_path(store), Hardware(device, precision)

    @cached_property
    def store(self) -> Store:
        return Store(self.path)

    def _created_store(self) -> Store:
        Store(self.path, create=True)
        return self.store

    def extract(
        self,
        sources: PathLike | Sequence[PathLike] | None = None,
        *,
        features: str | Sequence[str | type] = (),
        fps: float | None = None,
        frames: int | None = None,
        exact: bool | None = None,
        folder_fps: float | None = None,
        retry: bool = False,
        shard: tuple[int, int] = (0, 1),
        ray: str | None = None,
    ) -> Outcome:
        """Extract features from whichever of the videos are new or changed.

        Args:
            sources: Video files, folders, folders of frames, or lists of paths. By default, those given before.
            features: Encoders' names, or your own ``Encoder`` classes. By default the store's, or for a new store
                ``clip`` and ``siglip2``.
            fps: Rows a second. This and the next three default to what a stored feature has; see ``Sampling``.
            retry: Also redo failed and partial videos.
            shard: ``(i, n)`` does the i-th of n shares, counting from 0.
            ray: A Ray cluster's address, or ``local``.
        """
        from reelseek.extract.extraction import ExtractOptions
        from reelseek.extract.library import Sources, extract

        options = ExtractOptions(
            features=as_names(features) if isinstance(features, str) else features,
            fps=fps,
            frames=frames,
            exact=exact,
            folder_fps=folder_fps,
            retry=retry,
            part=shard,
            ray=ray,
        )
        return extract(self._created_store, Sources.of(sources, self.path), options, self.hardware)

    def watch(
        self,
        sources: PathLike | Sequence[PathLike] | None = None,
        *,
        features: str | Sequence[str | type] = (),
        fps: float | None = None,
        frames: int | None = None,
        exact: bool | None = None,
        folder_fps: float | None = None,
        retry: bool = False,
        stop: Event | None = None,
    ) -> Iterator[Outcome]:
        """``extract`` whenever files have finished arriving or changing, and yield each outcome, until ``stop``."""
        from reelseek.extract.extraction import ExtractOptions
        from reelseek.extract.library import Sources
        from reelseek.extract.watching import watch

        listed = as_names(features) if isinstance(features, str) else features
        options = ExtractOptions(
            features=listed, fps=fps, frames=frames, exact=exact, folder_fps=folder_fps, retry=retry
        )
        return watch(self._created_store, Sources.of(sources, self.path), options, self.hardware, stop or Event())

    def trust(self, encoder: str) -> None:
        """Let any store that names this encoder load it: your own class, a weights file or a model's folder."""
        from reelseek.extract.encoders.spec import parse_feature
        from reelseek.extract.encoders.trust import trust_encoder

        trust_encoder(parse_feature(encoder)[1])

    def import_vectors(
        self,
        source: PathLike | Mapping[str, ArrayLike],
        *,
        feature: str,
        per_frame: bool = False,
        fps: float = 1.0,
        overwrite: bool = False,
    ) -> Transferred:
        """Import Parquet, .npy or .pt files, .npz, HDF5, a BigFile, or a mapping of id to array.

        Args:
            feature: A name. An encoder's, or ``NAME=ENCODER``, declares that the vectors came from that encoder.
            per_frame: Whether a BigFile's rows are frames.
            fps: The rate of frames that come without times.
            overwrite: Replace the vectors of videos that the feature already has.
        """
        from reelseek.extract.declared import declared_identity
        from reelseek.store.exchange.importing import checked_source, import_vectors

        vectors, store = checked_source(source), self._created_store()
        name, identity = declared_identity(store, feature, self.hardware)
        return import_vectors(store, vectors, name, identity, per_frame=per_frame, fps=fps, overwrite=overwrite)

    def import_text(
        self, source: PathLike, *, feature: str, video: str | None = None, overwrite: bool = False
    ) -> Transferred:
        """Import SRT, WebVTT or ASS files, or a table of ``video_id``, ``start_seconds``, ``end_seconds`` and ``text``.

        Args:
            source: A file, or a folder of subtitle files that are named after their videos.
            video: The stored video that all of it belongs to, whatever the source calls it.
            overwrite: Replace the words of videos that the feature already has.
        """
        from reelseek.extract.words.importing import import_text

        path = Path(source).expanduser()
        if not path.exists():
            raise ReelseekError(f"No such file or folder: '{path}'.")
        return import_text(self._created_store(), path, feature, video=video, overwrite=overwrite)

    def export(
        self,
        target: PathLike,
        *,
        feature: str | None = None,
        per_frame: bool = False,
        format: str | None = None,
        video: str | None = None,
        overwrite: bool = False,
    ) -> Transferred:
        """Write a feature as ``parquet``, ``npz``, ``hdf5``, ``npy`` or ``bigfile``; by default, by extension.

        Timed text is written as ``srt``, ``vtt`` or ``parquet``, of all videos or of one ``video``.
        """
        from reelseek.store.exchange.exporting import export_vectors, feature_to_export
        from reelseek.store.exchange.text_exporting import export_text, text_to_export

        path = Path(target).expanduser()
        text = text_to_export(self.store, feature, path, format)
        if text is not None:
            return export_text(text, path, video=video, format=format, overwrite=overwrite)
        if video is not None:
            raise ReelseekError("--video chooses whose timed text to export. Vectors are exported for all videos.")
        chosen = feature_to_export(self.store, feature)
        return export_vectors(chosen, path, per_frame=per_frame, format=format, overwrite=overwrite)

    def info(self) -> StoreInfo:
        """The store's features, models and sources, the files passed over, and each problem video with its cause."""
        from reelseek.store.summary import describe

        return describe(self.store)

    def check(self) -> CheckReport:
        """Verify every shard's checksum, and set damaged ones aside for the next extraction to redo."""
        from reelseek.store.maintenance import check

        return check(self.store)

    def compact(self) -> CompactReport:
        """Merge small shards, reclaim the space of removed videos, and clear what killed runs left."""
        from reelseek.store.compaction import compact

        return compact(self.store)

    def remove(
        self,
        *videos: PathLike,
        missing: bool = False,
        feature: str | None = None,
        source: PathLike | None = None,
        confirm: Callable[[list[str], list[Video]], bool] = lambda named, gone: True,
    ) -> int:
        """Remove some videos, those whose files are ``missing``, or a whole ``feature``. Returns how many videos.

        Args:
            source: Forget this source, so that ``extract`` no longer scans it. Its videos stay.
            confirm: Is shown the ids named and the videos missing before any is removed, and may say no.
        """
        from reelseek.store import maintenance

        if [bool(videos or missing), bool(feature), bool(source)].count(True) != 1:
            raise ReelseekError("Say what to remove: some videos or --missing, a whole --feature, or a --source.")
        if feature:
            return maintenance.remove_feature(self.store, feature)
        if source:
            maintenance.forget_source(self.store, source)
            return 0
        return len(maintenance.remove(self.store, videos, missing=missing, confirm=confirm))
