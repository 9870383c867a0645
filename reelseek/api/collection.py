"""The API's one object. Each method imports the package that does its work, so that a command loads only its own."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

import numpy as np

from reelseek.api.data import Data, checked_data
from reelseek.core.arrays import Array, unit
from reelseek.core.errors import ReelseekError, unknown
from reelseek.core.files import PathLike, refuse_to_replace
from reelseek.core.hardware import Hardware, Precision
from reelseek.search.options import SearchOptions, as_names, as_texts
from reelseek.store.location import store_path
from reelseek.store.store import Store
from reelseek.train.options import PROCEDURE_HEADS, RETRIEVAL_HEADS, TrainOptions

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from pandas import DataFrame

    from reelseek.evaluate.comparison_tables import Compared
    from reelseek.evaluate.explanation import Explanation
    from reelseek.evaluate.feature_selection import CurvePoint
    from reelseek.evaluate.moments import MomentReport
    from reelseek.evaluate.retrieval import RetrievalReport
    from reelseek.evaluate.verification import VerificationReport
    from reelseek.extract.outcome import Outcome
    from reelseek.search.duplicates import Duplicate
    from reelseek.search.examples import Example, Picture, When
    from reelseek.search.hits import Hit, Hits
    from reelseek.search.reindexing import IndexReport
    from reelseek.search.searcher import Searcher
    from reelseek.store.compaction import CompactReport
    from reelseek.store.dataset import VideoDataset
    from reelseek.store.exchange.importing import Transferred
    from reelseek.store.feature import Feature
    from reelseek.store.maintenance import CheckReport
    from reelseek.store.shard import Video
    from reelseek.store.summary import StoreInfo
    from reelseek.train.slot import TrainReport
    from reelseek.verify.learned.procedure import ProcedureSummary
    from reelseek.verify.verdict import Threshold, Verdict
    from reelseek.verify.verifier import Verifier


class Collection:
    """A store of videos, with the same verbs as the command line. Keep one around: it holds models and indexes warm.

    Args:
        store: The store's folder; by default ``$REELSEEK_STORE``, else ``./reelseek-store``.
        device: ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
        precision: ``auto``, ``half`` or ``float32``.
    """

    def __init__(self, store: PathLike | None = None, *, device: str = "auto", precision: Precision = "auto") -> None:
        self.path, self.hardware = store_path(store), Hardware(device, precision)

    def __len__(self) -> int:
        """How many videos have vectors."""
        return self.info().videos if self.path.exists() else 0

    def __repr__(self) -> str:
        try:
            found = self.info()
        except ReelseekError:
            return f"<Collection '{self.path}': no store yet>"
        features = ", ".join(f"{each.name} ({each.dim})" for each in found.features) or "none"
        models = f"; models: {', '.join(found.models)}" if found.models else ""
        return f"<Collection '{self.path}': {found.videos:,} videos; features: {features}{models}>"

    @cached_property
    def store(self) -> Store:
        return Store(self.path)

    def _created_store(self) -> Store:
        Store(self.path, create=True)
        return self.store

    # Filling and looking after the store.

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
            sources: Video files, folders, lists of paths, or ``s3://BUCKET/PREFIX``. By default, those given before.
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
        """Let any store that names this encoder load it: your own class, a weights file or a model's folder.

        Given ``s3://BUCKET``, it lets stores show videos from that bucket.
        """
        from reelseek.core.places import accept_named, is_remote
        from reelseek.extract.encoders.spec import parse_feature
        from reelseek.extract.encoders.trust import trust_encoder

        if is_remote(encoder):
            accept_named(encoder)
        else:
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

    # Arrays, and search.

    @cached_property
    def searcher(self) -> Searcher:
        """What keeps text encoders and indexes warm."""
        from reelseek.fusion.lazy import model_scorer
        from reelseek.search.searcher import Searcher

        return Searcher(self.store, self.hardware, model_scorer)

    def _feature(self, name: str | None) -> Feature:
        from reelseek.search.likeness import visual_feature

        return visual_feature(self.store, name)

    def ids(self, *, feature: str | None = None) -> list[str]:
        """The videos that have vectors, in order. ``feature`` defaults here and below to the one with most videos."""
        return self.dataset(feature=feature).ids

    def vectors(self, *, feature: str | None = None) -> Array:
        """``(videos, dim) float32``: each video's pooled vector, in the order of ``ids``."""
        return self.dataset(feature=feature).vectors()

    def frames(self, video: PathLike, *, feature: str | None = None) -> tuple[Array, Array]:
        """A video's ``(rows, dim) float32`` and their seconds. A file that the store lacks is encoded on the spot."""
        from reelseek.search.examples import named_entry

        entry = named_entry(self.store, self._feature(feature), video, self.hardware)
        return entry.frames.astype(np.float32), entry.seconds.copy()

    def dataset(self, *, feature: str | None = None, frames: int = 0) -> VideoDataset:
        """For a torch ``DataLoader``: items of ``video_id``, ``vector`` and, if asked, so many ``frames``."""
        from reelseek.store.dataset import VideoDataset

        return VideoDataset(self.store, self._feature(feature), frames)

    def encode_text(self, text: str | Iterable[str], *, feature: str | None = None) -> Array:
        """``(texts, dim) float32`` unit vectors, to compare with a text-aligned feature's."""
        side = self.searcher.text_sides.of_feature(self._feature(feature))
        return side.encode(as_texts(text), keep=False).astype(np.float32)

    def encode_image(self, image: Picture | Sequence[Picture], *, feature: str | None = None) -> Array:
        """``(images, dim) float32`` unit vectors of PIL images or ``(height, width, 3) uint8`` arrays."""
        from reelseek.extract.on_demand import encode_pictures
        from reelseek.search.examples import as_pictures

        return unit(encode_pictures(self.store, self._feature(feature), as_pictures(image), self.hardware))

    def search(self, text: str | Iterable[str], **options: Any) -> Hits:
        """The best hits for a query, or for each of several in turn. Options are the fields of ``SearchOptions``."""
        texts, chosen = as_texts(text), SearchOptions.of(options)
        return self.searcher.by_text(texts, chosen)

    def search_like(
        self, example: Example, *, at: When | None = None, feature: str | None = None, **options: Any
    ) -> Hits:
        """The videos most like a stored id, a file, a PIL image, an array of pixels or a ``(dim,)`` vector.

        ``at`` takes only a moment of a video as the example: seconds, ``(start, end)`` or ``"1:05-1:12"``.
        """
        chosen = SearchOptions.of({"features": feature or (), **options})
        return self.searcher.by_example(example, chosen, at)

    def cut(self, hits: Sequence[Hit], folder: PathLike, *, pad: float = 0) -> list[Path]:
        """Write each hit as an MP4 of its span, widened by ``pad`` seconds at both ends. No file is replaced."""
        from reelseek.search.cuts import write_cuts

        return write_cuts(self.store, hits, folder, pad=pad)

    def timeline(self, hits: Sequence[Hit], file: PathLike, *, pad: float = 0) -> Path:
        """Write the hits for an editor, as ``.otio``, ``.edl`` or Final Cut's ``.xml``. No file is replaced."""
        from reelseek.search.timelines import write_timeline

        return write_timeline(self.store, hits, file, pad=pad)

    def duplicates(self, *, overlap: float = 0.8, feature: str | None = None, **options: Any) -> list[Duplicate]:
        """Pairs of videos where at least ``overlap`` of the shorter one's pictures are also in the other."""
        from reelseek.search.duplicates import find_duplicates

        return find_duplicates(self.store, self._feature(feature), self.hardware, overlap, SearchOptions.of(options))

    def index(
        self,
        *,
        model: str | None = None,
        plain: bool = False,
        features: str | Sequence[str] = (),
        recall: float = 0.98,
        factory: str | None = None,
        query_bank: PathLike | None = None,
        partition_size: int | None = None,
        ray: str | None = None,
    ) -> IndexReport:
        """Build the index afresh and measure it. ``search`` does not need this, and keeps to its choices.

        Args:
            recall: The share of the true ten best that an approximate index must find.
            factory: A FAISS factory string, in place of the automatic choice.
            query_bank: A file of typical queries, or ``builtin``. The store keeps it for untrained search.
            partition_size: The most segments in one partition; by default about a million.
            ray: A Ray cluster's address, or ``local``, on which to build the partitions in parallel.
        """
        from reelseek.index.partition import PARTITION_SEGMENTS, Settings
        from reelseek.search.reindexing import reindex

        options = SearchOptions(model=model, plain=plain, features=features)
        settings = Settings(factory, recall, PARTITION_SEGMENTS if partition_size is None else partition_size)
        return reindex(self.searcher, options, settings, query_bank, ray)

    def on_ray(self, address: str) -> AbstractContextManager[None]:
        """Within this ``with`` block, the actors of a Ray cluster, or of a ``local`` one, hold the indexes."""
        from reelseek.search.cluster import held_on_ray

        return held_on_ray(self.searcher, address)

    # Training and evaluation.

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
        beside: str | Sequence[str] = (),
    ) -> RetrievalReport:
        """Score retrieval in both directions, among the videos of one split.

        Args:
            split: ``test`` by default; or ``train``, ``val`` or ``all``.
            query_bank: A file of queries, ``builtin`` or ``training``, in place of the one that search uses.
            trec_run: Also write a TREC run file here, with its judgements beside it.
            overwrite: Let those replace existing files.
            beside: Models to compare with. Of captions without splits, the videos that any has seen are left out.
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
            beside=as_names(beside),
        )

    def compare(
        self,
        data: Data,
        *,
        heads: str | Sequence[str],
        seeds: int = 3,
        options: TrainOptions | None = None,
        split: str = "test",
        folder: PathLike | None = None,
        overwrite: bool = False,
    ) -> list[Compared]:
        """Train each head with several seeds, and score it beside the baselines. The store's models are not touched.

        Args:
            folder: Also write the table here as CSV and LaTeX, with a TREC run for each baseline and seed.
            overwrite: Let those replace existing files.
        """
        from reelseek.evaluate.comparison import compare_heads

        return compare_heads(
            self.store,
            checked_data(data).read_captions(self.store),
            as_names(heads),
            options or TrainOptions(),
            self.hardware,
            seeds=seeds,
            split=split,
            folder=None if folder is None else Path(folder).expanduser(),
            overwrite=overwrite,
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

    # Procedures. A video is a stored id or a file; one that the store lacks is extracted aside.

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
