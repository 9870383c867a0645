"""The verbs that fill and look after a store."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike
from reelseek.core.hardware import Hardware, Precision
from reelseek.store import maintenance
from reelseek.store.location import store_path
from reelseek.store.store import Store
from reelseek.store.summary import StoreInfo, describe

if TYPE_CHECKING:
    from reelseek.extract.outcome import Outcome
    from reelseek.store.exchange.importing import Transferred


def as_names(names: str | Sequence[str]) -> list[str]:
    """Names given as a list, or as one string with commas."""
    return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else list(names)


class Storing:
    def __init__(self, store: PathLike | None = None, *, device: str = "auto", precision: Precision = "auto") -> None:
        self.path, self.hardware = store_path(store), Hardware(device, precision)

    @cached_property
    def store(self) -> Store:
        return Store(self.path)

    def extract(
        self,
        sources: PathLike | Sequence[PathLike],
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
            sources: Video files, folders, folders of frames, or lists of paths.
            features: Encoders' names, or your own ``Encoder`` classes. By default the store's, or ``clip``.
            fps: Rows a second. This and the next three default to what a stored feature has; see ``Sampling``.
            retry: Also redo failed and partial videos.
            shard: ``(i, n)`` does the i-th of n shares, counting from 0.
            ray: A Ray cluster's address, or ``local``.
        """
        from reelseek.extract.extraction import extract_videos
        from reelseek.extract.feature_settings import settle_features
        from reelseek.extract.sources import find_videos

        if not 0 <= shard[0] < shard[1]:
            raise ReelseekError(f"--shard I/N counts from 0 to N - 1, so {shard[0]}/{shard[1]} does not exist.")
        listed = as_names(features) if isinstance(features, str) else features
        names = [f if isinstance(f, str) else f"python:{f.__module__}:{f.__name__}" for f in listed]
        given = {"fps": fps, "frames": frames, "exact": exact, "folder_fps": folder_fps}
        sampling = {name: value for name, value in given.items() if value is not None}
        found = find_videos(sources if isinstance(sources, Sequence) and not isinstance(sources, str) else [sources])
        store = Store(self.path, create=True)
        recipes = settle_features(store, names, sampling)
        return extract_videos(store, found, recipes, self.hardware, retry=retry, part=shard, ray=ray)

    def import_vectors(
        self, source: PathLike, *, feature: str, per_frame: bool = False, fps: float = 1.0
    ) -> Transferred:
        """Import Parquet, .npy or .pt files, .npz, HDF5 or a BigFile.

        Args:
            feature: A name. An encoder's, or ``NAME=ENCODER``, declares that the vectors came from that encoder.
            per_frame: Whether a BigFile's rows are frames.
            fps: The rate of frames that come without times.
        """
        from reelseek.extract.declared import declared_identity
        from reelseek.store.exchange.importing import import_vectors

        path = Path(source).expanduser()
        if not path.exists():
            raise ReelseekError(f"No such file or folder: '{path}'.")
        store = Store(self.path, create=True)
        declared = declared_identity(store, feature, self.hardware)
        return import_vectors(store, path, *declared, per_frame=per_frame, fps=fps)

    def export(
        self, target: PathLike, *, feature: str | None = None, per_frame: bool = False, format: str | None = None
    ) -> Transferred:
        """Write a feature as ``parquet``, ``npz``, ``hdf5``, ``npy`` or ``bigfile``; by default, by extension."""
        from reelseek.store.exchange.exporting import export_vectors

        names = [feature] if feature else self.store.feature_names()
        if len(names) != 1:
            raise ReelseekError(f"Say which --feature to export. The store has: {', '.join(names) or 'none'}.")
        return export_vectors(
            self.store.feature(names[0]), Path(target).expanduser(), per_frame=per_frame, format=format
        )

    def info(self) -> StoreInfo:
        """The store's features and models, and every partial or failed video with its cause."""
        return describe(self.store)

    def check(self) -> maintenance.CheckReport:
        """Verify every shard's checksum, and set damaged ones aside for the next extraction to redo."""
        return maintenance.check(self.store)

    def compact(self) -> maintenance.CompactReport:
        """Merge small shards and reclaim the space of removed videos."""
        return maintenance.compact(self.store)

    def remove(self, *videos: str, missing: bool = False, feature: str | None = None) -> int:
        """Remove some videos, those whose files are ``missing``, or a whole ``feature``. Returns how many videos."""
        if bool(videos or missing) == bool(feature):
            raise ReelseekError("Say what to remove: some videos or --missing, or else a whole --feature.")
        if feature:
            return maintenance.remove_feature(self.store, feature)
        return maintenance.remove(self.store, videos, missing=missing)
