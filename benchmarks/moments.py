"""The figures for moments: Charades-STA through search, long videos, and repeated occurrences."""

import itertools
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from reelseek import Collection, SearchOptions
from reelseek.benchmarks.joined_videos import Piece, whole_clips, write_joined
from reelseek.benchmarks.processes import scratch_folder
from reelseek.benchmarks.sets.recorded import files_in
from reelseek.core.files import hash64
from reelseek.core.tables import write_csv
from reelseek.evaluate.datasets import load_dataset
from reelseek.evaluate.moments import evaluate_moments, iou, read_moments, scores_of
from reelseek.store.store import Store

_QUERIES = 200
_CHARADES_ROWS = "results/charades_sta_full_test_clip/embeddings/*.npz"


def _part_of(video: str) -> str:
    return "test" if hash64(video.encode()) % 2 else "val"


def charades(source: Path, parts: str = "val,test") -> list[dict[str, Any]]:
    """`evaluate --moments` on half of Charades-STA's test videos. A hash of its id puts a video in a part.

    SOURCE is a checkout of some-1-else/video-moment-retrieval, which has their CLIP rows.
    """
    names = set(Path(__file__).with_name("charades_videos.txt").read_text().partition("\n")[2].split())
    files = {path.name.partition("_")[0]: path for path in files_in(source, _CHARADES_ROWS)}
    table, rows = [], []
    for line in (source / "data/charades_sta/charades_sta_test.txt").read_text().splitlines():
        span, _, query = line.partition("##")
        name, start, end = span.split()
        if name in names:
            table.append({"video_id": name, "query": query, "start_seconds": start, "end_seconds": end})
    with scratch_folder() as scratch:
        write_csv(scratch / "moments.csv", table)
        truth, videos = read_moments(scratch / "moments.csv"), Collection(scratch / "store", device="cpu")
        videos.import_vectors({name: np.load(files[name])["image_embeddings"] for name in truth}, feature="clip")
        for part in parts.split(","):
            chosen = {name: truth[name] for name in truth if _part_of(name) == part}
            report = asdict(evaluate_moments(videos.searcher, chosen, SearchOptions()))
            blind = {f"blind_{name}": value for name, value in report.pop("blind").items()}
            rows.append({"part": part, **report, **blind})
    return rows


def long_videos(store: Path, annotations: Path, count: int = 20, features: str = "clip") -> dict[str, Any]:
    """How well the first hit fits the right clip, with the 1k-A videos' frames joined into COUNT long videos."""
    sources = [Store(store).feature(name) for name in features.split(",")]
    test = [caption for caption in load_dataset("msrvtt-1ka", annotations) if caption.split == "test"]
    clips = whole_clips(sources[0], [caption.video for caption in test])
    groups = np.array_split(np.random.default_rng(0).permutation(len(test)), count)
    with scratch_folder() as scratch:
        places = write_joined(scratch, sources, {f"long{n}": [clips[m] for m in ms] for n, ms in enumerate(groups)})
        hits = Collection(scratch, device="cpu").search([caption.text for caption in test], k=1)
    spans = np.array([(hit.start_seconds, hit.end_seconds) for hit in hits])
    right = [places.get((hit.video_id, clip), (-2, -1)) for hit, clip in zip(hits, clips, strict=True)]
    ious = iou(spans, np.array(right))
    overlaps, median = 100 * float(np.mean(ious > 0)), float(np.median(np.ptp(spans, axis=1)))
    return {"first_hit_overlaps_percent": overlaps, "median_span_seconds": median, **vars(scores_of(ious))}


def occurrences(store: Path, annotations: Path, part: str = "test", features: str = "clip") -> list[dict[str, Any]]:
    """`--all-moments` within the right video. Each 1k-A clip is cut in three, and the thirds are parted by other clips.

    A short video has 4 s of another clip between the thirds; a long one has six whole clips around each.
    """
    sources = [Store(store).feature(name) for name in features.split(",")]
    test = [caption for caption in load_dataset("msrvtt-1ka", annotations) if caption.split == "test"]
    test = [caption for caption in test if _part_of(caption.video) == part]
    clips, rows = whole_clips(sources[0], [caption.video for caption in test]), []
    for kind in ("short", "long"):
        random, thirds, videos = np.random.default_rng(0), {}, {}
        for number, clip in enumerate(clips[:_QUERIES]):
            edges = np.linspace(0, min(clip.end_seconds, 24), 4).round().tolist()
            thirds[number] = [Piece(clip.video_id, start, end) for start, end in itertools.pairwise(edges)]
            others = [clips[other] for other in random.permutation(len(clips))[:25] if other != number]
            if kind == "short":
                between = [[], [others[0]._replace(end_seconds=4)], [others[1]._replace(end_seconds=4)], []]
            else:
                between = [others[first : first + 6] for first in range(0, 24, 6)]
            videos[str(number)] = between[0] + [p for n in range(3) for p in (thirds[number][n], *between[n + 1])]
        found = listed = right = 0
        with scratch_folder() as scratch:
            places, collection = write_joined(scratch, sources, videos), Collection(scratch, device="cpu")
            for number, pieces in thirds.items():
                hits = collection.search(test[number].text, all_moments=True, k=100, videos=[str(number)])
                spans = np.array([(hit.start_seconds, hit.end_seconds) for hit in hits])
                fits = np.array([iou(spans, np.array([places[str(number), piece]])) >= 0.3 for piece in pieces])
                found, right, listed = found + fits.any(1).sum(), right + fits.any(0).sum(), listed + len(hits)
        shares = {"found_percent": 100 * found / (3 * len(thirds)), "listed_right_percent": 100 * right / listed}
        rows.append({"videos": kind, "queries": len(thirds), **shares, "listed_a_video": listed / len(thirds)})
    return rows


COMMANDS = (charades, long_videos, occurrences)
