"""The verbs that compare procedures. Videos are stored ids or files; files that the store lacks are extracted aside."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from reelseek.api.storing import Storing
from reelseek.core.files import PathLike

if TYPE_CHECKING:
    from reelseek.verify.verifier import Threshold, Verdict, Verifier


def videos_in_folder(name: PathLike) -> list[str]:
    """Empty if the name is of one video: a file, a stored name or a folder of frames."""
    from reelseek.extract.sources import find_videos

    folder = Path(os.path.expanduser(name))  # noqa: PTH111
    paths = [found.path for found in find_videos([folder])] if os.path.isdir(folder) else []  # noqa: PTH112
    return [] if paths and paths == [str(folder.resolve())] else paths


def _videos_in(attempt: PathLike, *, but: PathLike) -> Sequence[PathLike]:
    if not (paths := videos_in_folder(attempt)):
        return [attempt]
    reference = Path(but).expanduser().resolve()
    return [path for path in paths if Path(path) != reference] or paths


class Verifying(Storing):
    def _verifier(self, model: str | None, feature: str | None) -> Verifier:
        from reelseek.verify.verifier import open_verifier

        needs_store = model or feature or self.path.exists()
        return open_verifier(self.store if needs_store else None, self.hardware, model=model, feature=feature)

    def verify(
        self,
        reference: PathLike,
        attempt: PathLike,
        *,
        model: str | None = None,
        feature: str | None = None,
        picture: PathLike | None = None,
    ) -> Verdict:
        """Whether ``attempt`` shows the steps of ``reference`` in order, and where it does not.

        Args:
            picture: Draw the alignment, with frames, to this PNG, SVG or PDF file.
        """
        verifier = self._verifier(model, feature)
        entries = verifier.entries([reference, attempt])
        [verdict] = verifier.verdicts(entries, [(0, 1)])
        if picture is not None:
            from reelseek.verify.picture import draw_alignment

            draw_alignment(Path(picture), verifier, entries[0], entries[1], verdict)
        return verdict

    def verify_pairs(
        self, pairs: Sequence[tuple[PathLike, PathLike]], *, model: str | None = None, feature: str | None = None
    ) -> list[Verdict]:
        """A verdict for each pair. A video is read and embedded once, however many pairs it is in."""
        verifier = self._verifier(model, feature)
        return verifier.verdicts(*verifier.gather(pairs))

    def rank_attempts(
        self,
        reference: PathLike,
        attempts: Sequence[PathLike] = (),
        *,
        k: int = 10,
        model: str | None = None,
        feature: str | None = None,
    ) -> list[Verdict]:
        """Attempts, or folders of them, closest first. With none given, the ``k`` closest stored videos."""
        if attempts:
            pairs = [(reference, video) for attempt in attempts for video in _videos_in(attempt, but=reference)]
            verdicts = self.verify_pairs(pairs, model=model, feature=feature)
            return sorted(verdicts, key=lambda verdict: verdict.distance)
        from reelseek.verify.finding import find_followers

        return find_followers(self.store, self._verifier(model, feature), reference, k)

    def fit_threshold(self, pairs: PathLike, *, model: str | None = None, feature: str | None = None) -> Threshold:
        """Fit the verdict's threshold to a file of labelled pairs, and keep it in the store."""
        from reelseek.store.store import Store
        from reelseek.verify.thresholds import refit

        return refit(Store(self.path, create=True), self._verifier(model, feature), Path(pairs).expanduser())
