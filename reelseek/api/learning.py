"""The verbs that train, evaluate and explain."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from reelseek.api.data import Data, checked_data
from reelseek.api.searching import Searching
from reelseek.core.errors import ReelseekError, unknown
from reelseek.core.files import PathLike, refuse_to_replace
from reelseek.search.options import SearchOptions
from reelseek.train.options import PROCEDURE_HEADS, RETRIEVAL_HEADS, TrainOptions

if TYPE_CHECKING:
    from pandas import DataFrame

    from reelseek.evaluate.explanation import Explanation
    from reelseek.evaluate.feature_selection import CurvePoint
    from reelseek.evaluate.moments import MomentReport
    from reelseek.evaluate.retrieval import RetrievalReport
    from reelseek.evaluate.verification import VerificationReport
    from reelseek.train.slot import TrainReport


class Learning(Searching):
    def train(
        self, data: Data, *, head: str, name: str, options: TrainOptions | None = None, overwrite: bool = False
    ) -> TrainReport:
        """Train a retrieval head, ``clip-ft`` or a procedure head. A killed run resumes when called again."""
        options = options or TrainOptions()
        if head not in (heads := (*RETRIEVAL_HEADS, "clip-ft", *PROCEDURE_HEADS)):
            raise unknown("head", head, heads)
        options.check_for(head)
        if head in PROCEDURE_HEADS:
            from reelseek.verify.procedures import read_procedures
            from reelseek.verify.training import train_verifier

            procedures = read_procedures(checked_data(data).procedures_path())
            return train_verifier(self.store, procedures, head, name, options, self.hardware, overwrite=overwrite)
        captions = checked_data(data).read_captions(self.store)
        if head == "clip-ft":
            from reelseek.fusion.clip_finetuning import finetune_clip

            return finetune_clip(self.store, captions, name, options, self.hardware, overwrite=overwrite)
        from reelseek.fusion.training import train_head

        return train_head(self.store, captions, head, name, options, self.hardware, overwrite=overwrite)

    def evaluate(
        self,
        data: Data,
        *,
        model: str | None = None,
        split: str | None = None,
        plain: bool = False,
        features: str | Sequence[str] = (),
        query_bank: PathLike | None = None,
        trec_run: PathLike | None = None,
        overwrite: bool = False,
    ) -> RetrievalReport:
        """Score retrieval in both directions, among the videos of one split.

        Args:
            split: ``test`` by default; or ``train``, ``val`` or ``all``.
            query_bank: A file of queries, ``builtin`` or ``training``, in place of the one that search uses.
            trec_run: Also write a TREC run file here, with its judgements beside it.
            overwrite: Let those replace existing files.
        """
        from reelseek.evaluate.retrieval import evaluate_captions
        from reelseek.evaluate.trec import qrels_beside

        run = None if trec_run is None else Path(trec_run).expanduser()
        for path in (run, qrels_beside(run)) if run else ():
            refuse_to_replace(path, overwrite=overwrite)
        return evaluate_captions(
            self.searcher,
            checked_data(data).read_captions(self.store),
            SearchOptions(model=model, plain=plain, features=features),
            split=split,
            query_bank=None if query_bank is None else str(query_bank),
            trec_run=run,
        )

    def evaluate_moments(
        self,
        moments: PathLike | DataFrame,
        *,
        model: str | None = None,
        plain: bool = False,
        features: str | Sequence[str] = (),
        skip_missing: bool = False,
    ) -> MomentReport:
        """Score search's spans against a table of ``video_id``, ``query``, ``start_seconds`` and ``end_seconds``."""
        from reelseek.evaluate.moments import evaluate_moments, read_moments

        is_path = isinstance(moments, str | os.PathLike)
        if not (is_path or hasattr(moments, "columns")):
            raise ReelseekError(f"moments must be a path or a DataFrame, not {type(moments).__name__}.")
        truth = read_moments(Path(moments).expanduser() if is_path else moments)
        options = SearchOptions(model=model, plain=plain, features=features)
        return evaluate_moments(self.searcher, truth, options, skip_missing=skip_missing)

    def evaluate_procedures(
        self,
        data: Data,
        *,
        model: str | None = None,
        split: str = "test",
        plain: bool = False,
        feature: str | None = None,
        plots: PathLike | None = None,
    ) -> VerificationReport:
        """Score verification on a split's pairs. ``plots`` is a folder for ROC, edit-distance and PCA plots."""
        from reelseek.evaluate.verification import evaluate_pairs
        from reelseek.verify.procedures import read_procedures
        from reelseek.verify.verifier import open_verifier

        procedures = read_procedures(checked_data(data).procedures_path())
        verifier = open_verifier(self.store, self.hardware, model=model, plain=plain, feature=feature)
        return evaluate_pairs(verifier, procedures, split, None if plots is None else Path(plots))

    def explain(self, data: Data, *, model: str, split: str = "val") -> Explanation:
        """Each feature's attention weight for every video and query of a split."""
        from reelseek.evaluate.feature_selection import explain

        return explain(self.searcher, checked_data(data).read_captions(self.store), model, split)

    def keep_top_features(self, data: Data, *, model: str, count: int, name: str) -> TrainReport:
        """Train ``model`` again as ``name``, with only its ``count`` heaviest features on each side."""
        from reelseek.evaluate.feature_selection import keep_top

        return keep_top(self.searcher, checked_data(data).read_captions(self.store), model, count, name)

    def feature_curve(self, data: Data, *, model: str, folder: PathLike | None = None) -> list[CurvePoint]:
        """Validation accuracy as ``model``'s features are added one at a time, saved and plotted in ``folder``."""
        from reelseek.evaluate.feature_selection import feature_curve

        return feature_curve(
            self.searcher, checked_data(data).read_captions(self.store), model, None if folder is None else Path(folder)
        )
