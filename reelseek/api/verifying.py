"""The verbs that compare procedures. Videos are stored ids or files; files that the store lacks are extracted aside."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from reelseek.api.storing import Storing
from reelseek.core.files import PathLike

if TYPE_CHECKING:
    from pandas import DataFrame

    from reelseek.verify.learned.procedure import ProcedureSummary
    from reelseek.verify.verdict import Threshold, Verdict
    from reelseek.verify.verifier import Verifier


class Verifying(Storing):
    def _verifier(self, model: str | None, feature: str | None) -> Verifier:
        from reelseek.verify.verifier import open_verifier

        needs_store = model or feature or self.path.exists()
        return open_verifier(self.store if needs_store else None, self.hardware, model=model, feature=feature)

    def learn_procedure(
        self,
        name: str,
        references: PathLike | Sequence[PathLike],
        *,
        steps: PathLike | DataFrame | None = None,
        feature: str | None = None,
        overwrite: bool = False,
    ) -> ProcedureSummary:
        """Learn a procedure from a few good recordings, or folders of them, and keep it in the store.

        Args:
            steps: A table of ``video_id``, ``step``, ``start_seconds`` and ``end_seconds``, for one reference or
                more. Without it, steps are discovered and numbered.
        """
        from reelseek.verify.learned.kept import learn_and_keep

        return learn_and_keep(self.path, name, references, steps, feature, self.hardware, overwrite=overwrite)

    def procedures(self) -> list[ProcedureSummary]:
        """The procedures that the store has learnt."""
        from reelseek.verify.learned.kept import summaries_in

        return summaries_in(self.store)

    def verify_attempts(
        self,
        attempts: PathLike | Sequence[PathLike],
        *,
        procedure: str,
        report: PathLike | None = None,
        overwrite: bool = False,
    ) -> list[Verdict]:
        """A checklist and a verdict for each attempt, or each video of a folder, in the order given.

        Args:
            report: Also write an HTML page here, with a timeline and pictures of each step.
            overwrite: Let that replace an existing file.
        """
        from reelseek.verify.learned.kept import check_attempts
        from reelseek.verify.report import check_report_file, reported

        check_report_file(report, overwrite=overwrite)
        return reported(check_attempts(self.store, procedure, attempts, self.hardware), report)

    def verify(
        self,
        reference: PathLike,
        attempt: PathLike,
        *,
        model: str | None = None,
        feature: str | None = None,
        picture: PathLike | None = None,
        report: PathLike | None = None,
        overwrite: bool = False,
    ) -> Verdict:
        """Whether ``attempt`` shows the steps of ``reference`` in order, and where it does not.

        Args:
            picture: Draw the alignment, with frames, to this PNG, SVG or PDF file.
        """
        from reelseek.verify.report import check_report_file, reported

        check_report_file(report, overwrite=overwrite)
        verifier = self._verifier(model, feature)
        entries = verifier.entries([reference, attempt])
        [verdict] = reported(verifier.cases(entries, [(0, 1)]), report)
        if picture is not None:
            from reelseek.verify.picture import draw_alignment

            draw_alignment(Path(picture), verifier, entries[0], entries[1], verdict)
        return verdict

    def verify_pairs(
        self,
        pairs: Sequence[tuple[PathLike, PathLike]],
        *,
        model: str | None = None,
        feature: str | None = None,
        report: PathLike | None = None,
        overwrite: bool = False,
    ) -> list[Verdict]:
        """A verdict for each pair. A video is read and embedded once, however many pairs it is in."""
        from reelseek.verify.report import check_report_file, reported

        check_report_file(report, overwrite=overwrite)
        verifier = self._verifier(model, feature)
        entries, places = verifier.gather(pairs)
        return reported(verifier.cases(entries, places), report)

    def rank_attempts(
        self,
        reference: PathLike,
        attempts: Sequence[PathLike] = (),
        *,
        k: int = 10,
        model: str | None = None,
        feature: str | None = None,
        report: PathLike | None = None,
        overwrite: bool = False,
    ) -> list[Verdict]:
        """Attempts, or folders of them, closest first. With none given, the ``k`` closest stored videos."""
        from reelseek.verify.finding import find_followers, ranked
        from reelseek.verify.report import check_report_file, reported

        check_report_file(report, overwrite=overwrite)
        verifier = self._verifier(model, feature)
        if attempts:
            return reported(ranked(verifier, reference, attempts), report)
        return reported(find_followers(self.store, verifier, reference, k), report)

    def fit_threshold(self, pairs: PathLike, *, model: str | None = None, feature: str | None = None) -> Threshold:
        """Fit the verdict's threshold to a file of labelled pairs, and keep it in the store."""
        from reelseek.verify.thresholds import refit

        return refit(self._created_store(), self._verifier(model, feature), Path(pairs).expanduser())
