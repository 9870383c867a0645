"""Procedures in a store: learning one from the names that a user gives, and checking attempts against one."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike, checked_name
from reelseek.core.hardware import Hardware
from reelseek.core.names import is_file
from reelseek.extract.on_demand import settings_of
from reelseek.store.feature import Feature, Identity
from reelseek.store.procedures import procedure_names
from reelseek.store.shard import Entry
from reelseek.store.store import Store, check_same_identity
from reelseek.verify.learned.judging import judge
from reelseek.verify.learned.learning import check_count, learn
from reelseek.verify.learned.marks import read_marks
from reelseek.verify.learned.procedure import Procedure, ProcedureSummary, load_procedure, save_procedure
from reelseek.verify.recordings import clip_at, frame_feature, recordings_of, with_folders_opened
from reelseek.verify.report import Case
from reelseek.verify.stills import Stills

if TYPE_CHECKING:
    from pandas import DataFrame

# A new store's rate, so that a procedure learnt from files still serves once videos are extracted.
_FPS_WITHOUT_FEATURE = 1.0


def learn_and_keep(
    root: Path,
    name: str,
    references: PathLike | Sequence[PathLike],
    steps: "PathLike | DataFrame | None",
    feature_name: str | None,
    hardware: Hardware,
    *,
    overwrite: bool,
) -> ProcedureSummary:
    checked_name("procedure", name)
    store = Store(root, create=True) if feature_name or root.exists() else None
    if store and name in procedure_names(store) and not overwrite:
        raise ReelseekError(f"The store already has a procedure '{name}'. Choose another name, or add --overwrite.")
    feature = frame_feature(store, feature_name) if store and (feature_name or store.feature_names()) else None
    names = with_folders_opened(references)
    check_count(len(names))
    entries = recordings_of(store, feature, names, hardware, _FPS_WITHOUT_FEATURE)
    table = Path(steps).expanduser() if isinstance(steps, str | os.PathLike) else steps
    procedure = learn(name, entries, [] if table is None else read_marks(table, entries, feature), feature)
    save_procedure(store or Store(root, create=True), procedure)
    return procedure.summary


def summaries_in(store: Store) -> list[ProcedureSummary]:
    return [load_procedure(store, name).summary for name in procedure_names(store)]


def check_attempts(store: Store, name: str, attempts: PathLike | Sequence[PathLike], hardware: Hardware) -> list[Case]:
    procedure, feature = open_procedure(store, name)
    entries = attempts_for(store, feature, with_folders_opened(attempts), hardware)
    return [case_of(procedure, entry, feature) for entry in entries]


def open_procedure(store: Store, name: str) -> tuple[Procedure, Feature | None]:
    """With the feature that attempts are read from, which must be made as the references' was."""
    procedure = load_procedure(store, name)
    wanted = procedure.summary.feature
    if procedure.identity:
        check_same_identity(wanted, store.identity(wanted), Identity(**procedure.identity))
    elif wanted not in store.feature_names() or not _is_default_clip(store, store.feature(wanted)):
        return procedure, None
    feature = store.feature(wanted)
    now = feature.get(procedure.typical.video.id)
    if now and now.is_usable and now.video.fingerprint == procedure.typical.video.fingerprint:  # It may have moved.
        procedure = replace(procedure, typical=replace(procedure.typical, video=now.video))
    return procedure, feature


def _is_default_clip(store: Store, feature: Feature) -> bool:
    return bool(feature.identity.encoder) and settings_of(store, feature) == clip_at(_FPS_WITHOUT_FEATURE)


def attempts_for(store: Store, feature: Feature | None, names: Sequence[PathLike], hardware: Hardware) -> list[Entry]:
    for name in names:
        if feature is None and store.feature_names() and not is_file(name):
            raise ReelseekError(
                f"'{name}' is no file, and the procedure was learnt before the store had its features. "
                "Name a file, or learn the procedure again."
            )
    return recordings_of(store, feature, names, hardware, _FPS_WITHOUT_FEATURE)


def case_of(procedure: Procedure, attempt: Entry, feature: Feature | None) -> Case:
    return Case(judge(procedure, attempt), procedure.typical, Stills.of(attempt, feature))
