"""A store: a folder of features, with the models and indexes made from them."""

import gc
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError, unknown
from reelseek.core.files import UNFINISHED_SUFFIX, PathLike, checked_name, read_json, write_json
from reelseek.core.names import VideoNames
from reelseek.store.catalogue import EMPTY, Catalogue, read_catalogue, write_catalogue
from reelseek.store.feature import Feature, Identity, TextIdentity
from reelseek.store.location import command_for, store_path
from reelseek.store.removals import read_removals
from reelseek.store.shard import FORMAT_VERSION, Video
from reelseek.store.shards import ShardGoneError, Shards, shard_names

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

    from filelock import BaseFileLock

_MARKER = "reelseek.json"
_IDENTITY = "feature.json"
# Under another name, so that the first release passes over a text feature.
_TEXT_IDENTITY = "words.json"


def check_format(path: Path, version: object) -> None:
    """Refuse what a later release wrote."""
    if not isinstance(version, int):
        raise ReelseekError(f"'{path}' has no format version, so reelseek did not write it.")
    if version > FORMAT_VERSION:
        raise ReelseekError(
            f"'{path}' has format {version}, but this reelseek reads up to {FORMAT_VERSION}. Upgrade reelseek."
        )


class Store:
    """Opens the store at ``path``, else at ``$REELSEEK_STORE``, else at ``./reelseek-store``."""

    def __init__(self, path: PathLike | None = None, *, create: bool = False) -> None:
        self.root = store_path(path)
        self.warm: dict[Any, Any] = {}
        """For whatever callers keep that holds features or indexes. It is emptied before files are deleted."""
        self._snapshots: dict[str, Feature] = {}
        self._catalogues: dict[str, Catalogue] = {}
        self._names: tuple[list[Feature], VideoNames] | None = None
        marker = self.root / _MARKER
        if not marker.is_file():
            occupied = self.root.is_file() or any(_is_content(item.name) for item in self.root.glob("*"))
            if occupied and not marker.is_file():  # Another run may just have made the store.
                raise ReelseekError(f"'{self.root}' is not a reelseek store. Choose a new or empty folder.")
            if not create:
                raise ReelseekError(
                    f"No store at '{self.root}'. Make one with {self.command('extract VIDEOS')}, "
                    "or name another with --store or $REELSEEK_STORE."
                )
            write_json(marker, {"format": FORMAT_VERSION})
        marked = read_json(marker)
        check_format(self.root, marked.get("format") if isinstance(marked, dict) else None)

    def command(self, words: str) -> str:
        """A command for a hint, such as ``command("check")``: in backticks, with ``--store`` where it needs one."""
        return command_for(self.root, words)

    def owns(self, path: Path) -> bool:
        """Whether a path stays inside the store when its links are followed. Ask before clearing a folder."""
        return path.resolve().is_relative_to(self.root.resolve())

    def lock(self, purpose: str) -> "BaseFileLock":
        """A lock between processes, which a killed holder gives up."""
        from filelock import FileLock

        return FileLock(self.root / "locks" / purpose)

    def feature_names(self) -> list[str]:
        """The features that hold vectors."""
        return sorted(path.parent.name for path in self.root.glob(f"features/*/{_IDENTITY}"))

    def text_names(self) -> list[str]:
        """The features that hold timed text."""
        return sorted(path.parent.name for path in self.root.glob(f"features/*/{_TEXT_IDENTITY}"))

    def all_names(self) -> list[str]:
        return [*self.feature_names(), *self.text_names()]

    def feature_folder(self, name: str) -> Path:
        return self.root / "features" / checked_name("feature", name)

    def model_names(self) -> list[str]:
        return sorted(path.parent.name for path in self.root.glob("models/*/model.json"))

    def model_folder(self, name: str) -> Path:
        return self.root / "models" / checked_name("model", name)

    def scratch_folder(self) -> "TemporaryDirectory[str]":
        """A folder for one run's passing files. If the run is killed, it is cleared later."""
        from tempfile import TemporaryDirectory

        return TemporaryDirectory(UNFINISHED_SUFFIX, ".", self.root)

    def text_cache_folder(self, feature: str) -> Path:
        """For encoded texts that only this feature's encoder could have made, and that go when it goes."""
        return self.feature_folder(feature) / "text"

    def word_index_folder(self, feature: str) -> Path:
        return self.feature_folder(feature) / "index"

    def index_folder(self, name: str) -> Path:
        return self.root / "indexes" / name

    def threshold_file(self, version: str) -> Path:
        return self.root / "thresholds" / f"{version}.json"

    @property
    def query_bank_file(self) -> Path:
        return self.root / "query_bank.json"

    @property
    def removals_file(self) -> Path:
        return self.root / "removed.json"

    @property
    def claims_folder(self) -> Path:
        return self.root / "claims"

    def library_file(self, name: str) -> Path:
        return self.root / "library" / f"{name}.json"

    def identity(self, name: str) -> Identity:
        is_text = name not in self.feature_names()
        if is_text and name not in self.text_names():
            raise unknown("feature", name, self.all_names(), where=f"the store '{self.root.name}'")
        file = self._identity_file(name, is_text)
        return (TextIdentity if is_text else Identity).of_json(read_json(file), file)

    def _identity_file(self, name: str, is_text: bool) -> Path:
        return self.feature_folder(name) / (_TEXT_IDENTITY if is_text else _IDENTITY)

    def define(self, name: str, identity: Identity) -> Identity:
        """Record what makes a feature, or check it against what is recorded."""
        with self.lock("features"):
            recorded = self.identity(name) if name in self.all_names() else None
            file = self._identity_file(name, identity.is_text)
            if recorded:
                check_same_identity(name, recorded, identity)
                # An extraction fills in what an import left blank, so that later runs are held to it.
                identity = replace(identity, **{aspect: had for aspect, had in asdict(recorded).items() if had})
            elif any(self.feature_folder(name).glob("*.h5")):
                raise ReelseekError(
                    f"'{self.feature_folder(name)}' holds shards but no {file.name}, so what made them is unknown. "
                    "Restore that file, or delete the folder."
                )
            if identity != recorded:
                write_json(file, asdict(identity))
        return identity

    def feature(self, name: str) -> Feature:
        """The feature as it is now. While no shard has come or gone, this is the same object as last time."""
        previous = self._snapshots.get(name)
        while True:
            identity, names = self.identity(name), shard_names(self.feature_folder(name))
            if previous is not None and names == sorted(previous.shards.names) and identity == previous.identity:
                return previous
            with suppress(ShardGoneError):  # Compaction replaced a shard after the listing.
                feature = self._snapshots[name] = self._snapshot(name, identity, names, previous)
                return feature

    def _snapshot(self, name: str, identity: Identity, names: list[str], previous: Feature | None) -> Feature:
        folder, present, kept = self.feature_folder(name), set(names), self._catalogues.get(name, EMPTY)
        if kept is EMPTY or not present.issuperset(kept.shard_names):
            kept = read_catalogue(folder, present)
        ordered = [*kept.shard_names, *sorted(present.difference(kept.shard_names))]
        shards = Shards(folder, ordered, previous.shards if previous is not None else None)
        if shards.dims - {(identity.dim,)}:
            raise ReelseekError(f"'{folder / _IDENTITY}' gives dim {identity.dim}, but its shards have another.")
        catalogue = kept.extended(shards, ordered)
        if kept.is_outgrown_by(sum(shards.counts[len(kept.shard_names) :])):
            kept = catalogue = catalogue.settled()
            if self.owns(folder):
                write_catalogue(folder, catalogue)
        self._catalogues[name] = kept
        return Feature(self, name, identity, shards, catalogue)

    def empty_feature(self, name: str) -> Feature:
        """A feature without its shards, for writing to it while none is mapped."""
        return Feature(self, name, self.identity(name), Shards(self.feature_folder(name), []), EMPTY)

    def release(self) -> None:
        """Unmap what this object has mapped, before files are deleted: Windows and NFS cannot delete a mapped one."""
        self.warm.clear()
        self._snapshots, self._catalogues, self._names = {}, {}, None
        gc.collect()

    def features(self) -> list[Feature]:
        return [self.feature(name) for name in self.feature_names()]

    def all_features(self) -> list[Feature]:
        """Those of vectors, and then those of text."""
        return [self.feature(name) for name in self.all_names()]

    def videos(self) -> dict[str, Video]:
        """The videos of every feature by id, failed ones included. Of several records, the one of the newest file."""
        videos: dict[str, Video] = {}
        for feature in self.all_features():
            for video in feature.videos():
                other = videos.setdefault(video.id, video)
                if video.is_newer_than(other):
                    videos[video.id] = video
        return videos

    def former_ids(self) -> dict[str, str]:
        """Each id that has been removed from some feature, with the id that its video has now, or ``""``."""
        former = {video_id: "" for feature in self.all_features() for video_id in feature.removed_ids()}
        return former | {video_id: removal.renamed_to for video_id, removal in read_removals(self).items()}

    def video_names(self, asked: Collection[str] | None = None) -> VideoNames:
        """Resolves names among the videos of every feature, failed ones included.

        Given all the names that will be ``asked``, it reads only the videos that they could mean.
        """
        features, known = self.all_features(), self._names
        if asked is not None:
            renamed = [removal.renamed_to for removal in read_removals(self).values() if removal.renamed_to]
            return self._names_of([(feature, feature.named(chain(asked, renamed))) for feature in features])
        if known is None or known[0] != features:
            known = self._names = features, self._names_of([(feature, None) for feature in features])
        return known[1]

    def _names_of(self, videos: list[tuple[Feature, Array | None]]) -> VideoNames:
        paths: dict[str, str] = {}
        for feature, positions in videos:
            for video_id, path in zip(feature.ids(positions), feature.paths(positions), strict=True):
                paths[video_id] = path or paths.get(video_id, "")
        return VideoNames(list(paths), lambda: list(paths.values()), self.former_ids)


def _is_content(name: str) -> bool:
    return not name.endswith(UNFINISHED_SUFFIX) and name not in (".DS_Store", "lost+found")


def check_same_identity(name: str, recorded: Identity, wanted: Identity) -> None:
    if recorded.is_text != wanted.is_text:
        holds = "timed text, not vectors" if recorded.is_text else "vectors, not timed text"
        raise ReelseekError(f"The store's feature '{name}' holds {holds}. Give the new feature another name.")
    if aspect := recorded.conflict_with(wanted):
        had, has = getattr(recorded, aspect), getattr(wanted, aspect)
        raise ReelseekError(
            f"The store's feature '{name}' has {aspect} {had or 'unknown'}, not {has or 'unknown'}. "
            f"Give the new vectors a name of their own, as in --features {name}2={wanted.encoder or name}."
        )
