"""What a search may ask for: one type, from the command line, HTTP and Python down to the index."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from datetime import date
from typing import Any, Literal

from reelseek.core.errors import ReelseekError, unknown
from reelseek.core.files import PathLike

MOST_HITS = 10_000
LONGEST_QUERY = 2000
_MOST_PARTS = 16


def as_names(names: str | Sequence[str]) -> tuple[str, ...]:
    """Names given as a list, or as one string with commas."""
    return tuple(name.strip() for name in names.split(",") if name.strip()) if isinstance(names, str) else tuple(names)


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """How to search, and among which videos.

    Attributes:
        k: How many hits.
        model: A trained model. Without one, all text-aligned features are fused, or just ``features``.
        plain: The textbook baseline: one feature's mean frame vector, and cosine.
        exclude: What hits should not show, as one text or several. A query may also say "X but not Y".
        then: What must follow the query within the same moment, as one text or several in order.
        within: Search only ``pictures`` or only ``words``: what is said, subtitled or shown as text.
        folder: Only videos below this folder, on disk or at the start of their ids.
        glob: Only videos whose id, file name or path matches, in any letter case.
        videos: Only the videos with exactly these ids.
        after: Only videos recorded on or after this day, month or year, such as ``2024-07``, or this time.
        before: Only videos recorded before it begins.
        all_moments: Let a video appear once for each moment that matches.
        exact: Score every video, not only those that an approximate index proposes.
    """

    k: int = 10
    model: str | None = None
    plain: bool = False
    features: str | Sequence[str] = ()
    exclude: str | Sequence[str] = ()
    then: str | Sequence[str] = ()
    within: Literal["pictures", "words"] | None = None
    folder: PathLike | None = None
    glob: str | None = None
    videos: Sequence[str] = ()
    after: str | date | None = None
    before: str | date | None = None
    all_moments: bool = False
    exact: bool = False

    def __post_init__(self) -> None:
        for name, kind, wanted in (
            ("model", str | None, "a name"),
            ("features", Sequence, "names"),
            ("exclude", str | list | tuple, "text"),
            ("then", str | list | tuple, "text"),
            ("folder", str | os.PathLike | None, "a path"),
            ("glob", str | None, "a pattern"),
            ("videos", list | tuple, "a list of ids"),
            ("after", str | date | None, "a date"),
            ("before", str | date | None, "a date"),
        ):
            if not isinstance(getattr(self, name), kind):
                raise ReelseekError(f"{name} must be {wanted}, not {type(getattr(self, name)).__name__}.")
        if not hasattr(self.k, "__index__") or not 1 <= self.k <= MOST_HITS:
            raise ReelseekError(f"k must be from 1 to {MOST_HITS:,}, not {self.k!r}.")
        if any(not isinstance(texts, str) and len(texts) > _MOST_PARTS for texts in (self.exclude, self.then)):
            raise ReelseekError(f"A search takes at most {_MOST_PARTS} of --not, and as many of --then.")
        if self.within not in (None, "pictures", "words"):
            raise ReelseekError(f"--in takes pictures or words, not {self.within!r}.")
        if self.within == "words" and (self.then or self.plain):
            raise ReelseekError("--then and --plain are about pictures, so they do not go with --in words.")
        if self.model is not None and (self.plain or self.features):
            raise ReelseekError("A trained model fixes its own features, so --plain and --features do not go with it.")

    @classmethod
    def of(cls, given: dict[str, Any]) -> "SearchOptions":
        """From a caller's keyword arguments, where a misspelt one is an error that lists the others."""
        known = [field.name for field in fields(cls)]
        for name in given.keys() - known:
            raise unknown("search option", name, known)
        return cls(**given)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return as_names(self.features)


def check_query(text: object) -> None:
    if not isinstance(text, str):
        raise ReelseekError(f"A query must be text, not {type(text).__name__}.")
    if not text.strip():
        raise ReelseekError("The query is empty. Say what to look for.")
    if len(text) > LONGEST_QUERY:
        raise ReelseekError(f"A query is {len(text):,} characters long, over the limit of {LONGEST_QUERY:,}.")
    if not text.isascii() and any("\ud800" <= character <= "\udfff" for character in text):
        raise ReelseekError("A query holds bytes that are not UTF-8 text.")


def as_texts(text: str | Iterable[str]) -> list[str]:
    """One query or several, each checked."""
    texts = list(text) if isinstance(text, Iterable) and not isinstance(text, str | bytes) else [text]
    for each in texts:
        check_query(each)
    return [str(each) for each in texts]
