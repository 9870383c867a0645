"""The paper's two studies of which features matter. Features are ranked by a trained model's attention."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from reelseek.core.errors import ReelseekError
from reelseek.core.plots import figure_at
from reelseek.core.tables import write_csv
from reelseek.evaluate.explanation import Explanation, text_attention, video_attention
from reelseek.evaluate.retrieval import evaluate_captions, in_split
from reelseek.fusion.captions import Caption, CaptionSet, with_validation
from reelseek.fusion.training import train_head
from reelseek.search.options import SearchOptions
from reelseek.search.searcher import Searcher
from reelseek.store.models import read_record, scratch_model
from reelseek.train.options import TrainOptions
from reelseek.train.slot import TrainReport


@dataclass(frozen=True)
class CurvePoint:
    """Validation figures with the heaviest features of one side, and all of the other."""

    side: str
    features: str
    r1: float
    map: float


def explain(searcher: Searcher, captions: Sequence[Caption], model: str, split: str) -> Explanation:
    scorer = searcher.scorer(SearchOptions(model=model))
    scored = in_split(searcher.store, with_validation(captions), split, [model])
    matched = CaptionSet.of(scored, list(scorer.features.values()))
    video = video_attention(scorer, matched.keys, matched.ids)
    return Explanation(video, text_attention(scorer, matched.texts, keep=True), scorer.tuning.blend)


def _retrain(
    searcher: Searcher, captions: Sequence[Caption], model: str, name: str, video: Sequence[str], text: Sequence[str]
) -> TrainReport:
    record = read_record(searcher.store, model, "retrieval")
    options = TrainOptions(**record["options"])
    spelt = {option.partition(":")[0]: option for option in options.text}
    by_frame = [each["name"] for each in record["head"]["video"] if each["kind"] == "frames" and each["name"] in video]
    options = replace(options, features=video, text=[spelt.get(each, each) for each in text], frame_features=by_frame)
    kind = "laff" if record["head"]["kind"] == "laff-ml" and not by_frame else record["head"]["kind"]
    return train_head(searcher.store, captions, kind, name, options, searcher.hardware, overwrite=False)


def keep_top(searcher: Searcher, captions: Sequence[Caption], model: str, count: int, name: str) -> TrainReport:
    """Train ``model`` again as ``name``, with the heaviest features on each side."""
    if count < 1:
        raise ReelseekError(f"--keep-top must be at least 1, not {count}.")
    ranking = explain(searcher, captions, model, "val")
    return _retrain(searcher, captions, model, name, [*ranking.video.mean][:count], [*ranking.text.mean][:count])


def feature_curve(searcher: Searcher, captions: Sequence[Caption], model: str, folder: Path | None) -> list[CurvePoint]:
    """Add one feature at a time, heaviest first. Writes curve.csv and curve.png into ``folder``."""
    ranking, captions = explain(searcher, captions, model, "val"), with_validation(captions)
    everything = {"video": [*ranking.video.mean], "text": [*ranking.text.mean]}
    points = []
    for side, ranked in everything.items():
        for count in range(1, len(ranked) + 1):
            chosen = everything | {side: ranked[:count]}
            with scratch_model(searcher.store) as scratch:
                name = Path(scratch).name
                _retrain(searcher, captions, model, name, chosen["video"], chosen["text"])
                found = evaluate_captions(searcher, captions, SearchOptions(model=name), split="val").text_to_video
            points.append(CurvePoint(side, "+".join(ranked[:count]), found.r1, found.map))
    if folder is not None:
        write_csv(folder / "curve.csv", [vars(point) for point in points])
        with figure_at(folder / "curve.png", 9, 3.2) as figure:
            for axes, (side, ranked) in zip(figure.subplots(1, 2, sharey=True), everything.items(), strict=True):
                axes.plot([f"+{name}" for name in ranked], [p.map for p in points if p.side == side], marker="o")
                axes.set(xlabel=f"{side} features", ylabel="validation mAP")
    return points
