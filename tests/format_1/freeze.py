"""Made store.zip: a store, its videos, and the answers that the release which wrote it gave.

Run it only with reelseek 0.1.0 installed and tests/ on PYTHONPATH. The store is never made again by a later release.
"""

import itertools
import json
import shutil
from dataclasses import asdict
from pathlib import Path

from toy import COLOURS_FEATURE, colour_video

from reelseek import Collection, Data, TrainOptions

QUERIES = ("red green", "blue yellow", "cyan")

root = Path("/tmp/format-1")
videos, captions = Collection(root / "store", device="cpu"), ["video_id,caption"]
for steps in itertools.combinations(("red", "green", "blue", "yellow", "purple", "cyan"), 2):
    colour_video(root / "videos" / f"{'-'.join(steps)}.mp4", *steps)
    captions += [f"{'-'.join(steps)},{opening} {' '.join(steps)}" for opening in ("a", "the", "some")]
colour_video(root / "videos" / "trips" / "café.mp4", ("white", 40), ("black", 8), fps=1)
colour_video(root / "videos" / "removed.mp4", "black")
(root / "videos" / "empty.mp4").touch()
(root / "captions.csv").write_text("\n".join(captions))
(root / "bank.txt").write_text("\n".join(f"red thing {number}" for number in range(60)))
(root / "pairs.csv").write_text("first,second,same\nred-green,red-green,yes\nred-green,blue-yellow,no")

videos.extract(root / "videos", features=COLOURS_FEATURE)
videos.remove("removed.mp4")
options = TrainOptions(epochs=3, text=("colours", "bow"))
videos.train(Data(captions=root / "captions.csv"), head="laff", name="laff", options=options)
videos.index(factory="SQ8", query_bank=root / "bank.txt")
videos.index(model="laff", factory="SQ4")
threshold, feature = videos.fit_threshold(root / "pairs.csv"), videos.store.feature("colours")
answers = {
    "threshold": asdict(threshold),
    "frames": {entry.video.id: entry.frames.tolist() for entry in map(feature.entry, feature.usable)},
    "hits": [
        {
            "query": query,
            "options": choice,
            "scores": {hit.video_id: hit.score for hit in videos.search(query, k=3, **choice)},
        }
        for query in QUERIES
        for choice in ({}, {"plain": True}, {"model": "laff"})
    ],
}
(root / "answers.json").write_text(json.dumps(answers))
shutil.make_archive(str(Path(__file__).with_name("store")), "zip", root)
shutil.rmtree(root)
