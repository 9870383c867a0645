"""From a downloaded dataset to a table beside the published figures."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from reelseek import Collection, Data
from reelseek.benchmarks import published
from reelseek.core.errors import ReelseekError
from reelseek.core.metrics import xinfap
from reelseek.core.names import without_video_suffix
from reelseek.evaluate.datasets import keyed_lines, load_dataset
from reelseek.evaluate.retrieval import RetrievalReport
from reelseek.evaluate.trec import read_avs_qrels, write_avs_xml, write_run
from reelseek.search.untrained import aligned_features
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
    collection = Collection(store, device=device)
    load_dataset(dataset, annotations)  # Fail on the annotations before hours of extraction.
    if videos is not None:
        collection.extract(videos, features=features)
    data, opened = Data(dataset=dataset, annotations=annotations, skip_missing=skip_missing), collection.store
    known = opened.video_names()
    captions = data.read_captions(opened)
    rows = {}
    if aligned_features(opened):
        rows["plain"] = recalls(collection.evaluate(data, plain=True))
        rows["untrained"] = recalls(collection.evaluate(data))
    if any(known.candidates(video) for video in {caption.video for caption in captions if caption.split == "train"}):
        for head in filter(None, heads.split(",")):
            name = f"{dataset}-{head}-{recipe}"
            collection.train(data, head=head, name=name, options=TrainOptions(recipe=recipe))
            rows[head] = recalls(collection.evaluate(data, model=name))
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
    collection = Collection(store, device=device)
    collection.search("warm up", model=model)
    started, rankings = time.perf_counter(), {}
    for topic, text in queries.items():
        hits = collection.search(text, k=1000, model=model, exact=True)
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
