"""From a downloaded dataset to a table beside the published figures."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from reelseek.benchmarks import published
from reelseek.core.errors import ReelseekError
from reelseek.core.hardware import Hardware
from reelseek.core.metrics import xinfap
from reelseek.core.names import without_video_suffix
from reelseek.evaluate.datasets import keyed_lines, load_dataset
from reelseek.evaluate.retrieval import RetrievalReport, evaluate_captions
from reelseek.evaluate.trec import read_avs_qrels, write_avs_xml, write_run
from reelseek.extract.extraction import extract_videos
from reelseek.extract.recipes import settle_recipes
from reelseek.extract.sources import find_videos
from reelseek.fusion.captions import keep_stored
from reelseek.fusion.training import train_head
from reelseek.search.searcher import Searcher
from reelseek.search.untrained import aligned_features, open_scorer
from reelseek.store.store import Store
from reelseek.train.options import TrainOptions


def recalls(report: RetrievalReport) -> dict[str, Any]:
    found = report.text_to_video
    low, high = found.r1_interval
    return {
        "r1": found.r1,
        "r1_interval": f"{low:.1f} to {high:.1f}",
        "r5": found.r5,
        "r10": found.r10,
        "median_rank": found.median_rank,
        "map": found.map,
    }


def retrieval(
    dataset: str,
    annotations: Path,
    videos: Path | None = None,
    store: Path | None = None,
    features: str = "clip",
    heads: str = "laff,laff-ml",
    recipe: str = "default",
    skip_missing: bool = False,
    device: str = "auto",
) -> list[dict[str, Any]]:
    """Extract a dataset's videos, train heads where its training videos are there, and score its test split."""
    hardware, opened, names = Hardware(device), Store(store, create=videos is not None), features.split(",")
    load_dataset(dataset, annotations)  # Fail on the annotations before hours of extraction.
    if videos is not None:
        extract_videos(opened, find_videos([videos]), settle_recipes(opened, names, {}), hardware)
    known = opened.video_names()
    captions = load_dataset(dataset, annotations, lambda name: bool(known.candidates(name)))
    captions = keep_stored(captions, opened) if skip_missing else captions
    rows = {}
    if aligned_features(opened):
        rows["plain"] = recalls(evaluate_captions(opened, captions, hardware, plain=True))
        rows["untrained"] = recalls(evaluate_captions(opened, captions, hardware))
    if any(known.candidates(video) for video in {caption.video for caption in captions if caption.split == "train"}):
        for head in filter(None, heads.split(",")):
            name = f"{dataset}-{head}-{recipe}"
            train_head(opened, captions, head, name, TrainOptions(recipe=recipe), hardware, overwrite=False)
            rows[head] = recalls(evaluate_captions(opened, captions, hardware, model=name))
    for method, figures in published.RETRIEVAL[dataset].items():
        rows[f"{method}, published"] = dict(zip(("r1", "r5", "r10"), figures, strict=True))
    return [{"method": method, **figures} for method, figures in rows.items()]


def avs(
    topics: Path,
    run: Path,
    qrels: Path | None = None,
    store: Path | None = None,
    model: str | None = None,
    team: str = "reelseek",
    device: str = "auto",
) -> dict[str, Any]:
    """TRECVID AVS: search each topic among stored shots, and write a run (NIST's XML if it ends in .xml)."""
    queries = {topic: text for topic, text in keyed_lines(topics) if topic.isdigit() and text}
    if not queries:
        raise ReelseekError(f"No lines of 'number query' in '{topics}'.")
    searcher = Searcher(open_scorer(Store(store), Hardware(device), model=model), Hardware(device))
    started, rankings = time.perf_counter(), {}
    for (topic, text), query in zip(queries.items(), searcher.encode(list(queries.values())), strict=True):
        hits = searcher.hits(text, query, 1000, exact=True)
        rankings[topic] = [(without_video_suffix(hit.video_id).rpartition("/")[2], hit.score) for hit in hits]
    if run.suffix.lower() == ".xml":
        write_avs_xml(run, rankings.items(), (time.perf_counter() - started) / len(queries), team)
    else:
        # NIST's judgements put a 1 before each topic's number.
        write_run(run, ((f"1{topic}", ranked) for topic, ranked in rankings.items()))
    result: dict[str, Any] = {"topics": len(queries), "published_laff_xinfap": published.AVS.get(min(queries))}
    if qrels is not None:
        judged = read_avs_qrels(qrels)
        scores = [
            xinfap([shot for shot, _ in ranked], judged[f"1{t}"]) for t, ranked in rankings.items() if f"1{t}" in judged
        ]
        if not scores:
            raise ReelseekError(f"'{qrels}' judges none of these topics.")
        means = np.random.default_rng(0).choice(scores, (1000, len(scores))).mean(1)
        result |= {"xinfap": float(np.mean(scores)), "xinfap_interval": np.percentile(means, [2.5, 97.5]).tolist()}
    return result


COMMANDS = (retrieval, avs)
