"""Each feature through the command line, Python and HTTP, in a small store and a large one."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from reelseek import Collection, Data
from reelseek.benchmarks.processes import reelseek, scratch_folder, seconds_of, serving
from reelseek.benchmarks.speed.collections import copy_features
from reelseek.benchmarks.speed.search import Client
from reelseek.core.arrays import unit
from reelseek.core.files import write_json
from reelseek.core.tables import write_csv
from reelseek.extract.sources import find_videos
from reelseek.fusion.captions import Caption, read_captions
from reelseek.store.shard import Entry, Video
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter
from reelseek.train.options import TrainOptions

_WARM_CALLS = 6
_COMMAND_CALL = _WARM_CALLS


@dataclass(frozen=True)
class _Use:
    """One feature. Each callable takes the call's number, so that no query, file or name is used twice.

    ``request`` gives a route and its parameters. A ``long`` one is timed once, and the others by their median.
    """

    name: str
    python: Callable[[int], object]
    command: Callable[[int], Sequence[object]]
    request: Callable[[int], tuple[str, dict[str, object]]] | None = None
    long: bool = False


def _fill(folder: Path, source: Store, captions: Sequence[Caption], count: int) -> None:
    """A store of the real videos and then blends of three, each with a caption as subtitles; and a caption table."""
    target, real = Store(folder / "store", create=True), source.features()[0].keys
    copy_features(target, source, source.feature_names())
    mixtures = np.random.default_rng(0).integers(len(real), size=(count - len(real), 3))
    for feature in source.features():
        entries = [feature.entry(position) for position in feature.find(real).tolist()]
        clips = [unit(entry.frames) for entry in entries]
        with ShardWriter(target.feature(feature.name)) as writer:
            for number, mixture in enumerate(mixtures.tolist()):
                timing = entries[mixture[0]]
                frames = np.sum([np.resize(clips[each], timing.frames.shape) for each in mixture], 0)
                rows = {"frames": frames, "seconds": timing.seconds, "pooled": feature.identity.pool(frames)}
                writer.add(Entry(Video(f"blend{number}"), duration_seconds=timing.duration_seconds, **rows))
    videos, said = Collection(target.root), captions[1::2]
    cues = [
        {"video_id": video, "start_seconds": 0, "end_seconds": 4, "text": said[number % len(said)].text}
        for number, video in enumerate(videos.ids())
    ]
    write_json(folder / "cues.json", cues)
    videos.import_text(folder / "cues.json", feature="said")
    write_csv(
        folder / "captions.csv", [{"video_id": c.video, "caption": c.text, "split": c.split} for c in captions[::20]]
    )


def _searches(videos: Collection, texts: Sequence[str], ids: Sequence[str], files: Sequence[str]) -> Iterator[_Use]:
    def by_text(name: str, options: dict[str, Any], words: Sequence[str], parameters: dict[str, object]) -> _Use:
        return _Use(
            name,
            lambda n: videos.search(texts[n], **options),
            lambda n: ("search", texts[n], *words),
            lambda n: ("search", {"q": texts[n], **parameters}),
        )

    yield by_text("search", {}, (), {})
    yield by_text("search --in words", {"within": "words"}, ("--in", "words"), {"in": "words"})
    yield by_text("search --glob", {"glob": "*7?.mp4"}, ("--glob", "*7?.mp4"), {"glob": "*7?.mp4"})
    yield by_text("search --not", {"exclude": "a man"}, ("--not", "a man"), {"not": "a man"})
    yield by_text("search --then", {"then": "a crowd"}, ("--then", "a crowd"), {"then": "a crowd"})
    yield by_text("search --all-moments", {"all_moments": True}, ("--all-moments",), {"all_moments": True})
    yield _Use(
        "search --like ID",
        lambda n: videos.search_like(ids[n]),
        lambda n: ("search", "--like", ids[n]),
        lambda n: ("search/like", {"id": ids[n]}),
    )
    yield _Use("search --like FILE", lambda n: videos.search_like(files[n]), lambda n: ("search", "--like", files[n]))


def _exports(videos: Collection, texts: Sequence[str], out: Path) -> Iterator[_Use]:
    def real_hits(number: int, k: int) -> Any:
        return videos.search(texts[number], glob="*.mp4", k=k)

    def cut_request(number: int) -> tuple[str, dict[str, object]]:
        [hit] = real_hits(number, 1)
        return "cut", {"id": hit.video_id, "start": hit.start_seconds, "end": hit.end_seconds}

    yield _Use(
        "search --cut",
        lambda n: videos.cut(real_hits(n, 1), out / f"cuts{n}"),
        lambda n: ("search", texts[n], "--glob", "*.mp4", "-k", 1, "--cut", out / f"cuts{n}"),
        cut_request,
    )
    yield _Use(
        "search --timeline",
        lambda n: videos.timeline(real_hits(n, 10), out / f"{n}.otio"),
        lambda n: ("search", texts[n], "--glob", "*.mp4", "--timeline", out / f"{n}.otio"),
    )


def _verifications(videos: Collection, ids: Sequence[str]) -> Iterator[_Use]:
    *attempts, first, second, third = ids
    yield _Use(
        "verify A B",
        lambda n: videos.verify(first, attempts[n]),
        lambda n: ("verify", first, attempts[n]),
        lambda n: ("verify", {"a": first, "b": attempts[n]}),
    )
    yield _Use("verify A", lambda n: videos.rank_attempts(attempts[n]), lambda n: ("verify", attempts[n]))
    yield _Use(
        "procedure",
        lambda n: videos.learn_procedure(f"task{n}", [first, second, third]),
        lambda n: ("procedure", f"task{n}", first, second, third),
    )
    videos.learn_procedure("task", [first, second, third])
    yield _Use(
        "verify --procedure",
        lambda n: videos.verify_attempts(attempts[n], procedure="task"),
        lambda n: ("verify", attempts[n], "--procedure", "task"),
        lambda n: ("verify", {"procedure": "task", "b": attempts[n]}),
    )


def _upkeep(videos: Collection, files: Sequence[str], out: Path) -> Iterator[_Use]:
    long, captions = partial(_Use, long=True), out / "captions.csv"
    yield _Use("info", lambda _: videos.info(), lambda _: ("info",))
    yield long("duplicates", lambda _: videos.duplicates(), lambda _: ("duplicates",))
    yield long("index", lambda _: videos.index(), lambda _: ("index",))
    yield long("check", lambda _: videos.check(), lambda _: ("check",))
    yield long(
        "evaluate", lambda _: videos.evaluate(Data(captions=captions)), lambda _: ("evaluate", "--captions", captions)
    )
    yield long(
        "train, one epoch",
        lambda n: videos.train(Data(captions=captions), head="laff", name=f"m{n}", options=TrainOptions(epochs=1)),
        lambda n: ("train", "--captions", captions, "--head", "laff", "--name", f"m{n}", "--epochs", 1),
    )
    yield long(
        "export",
        lambda n: videos.export(out / f"{n}.parquet", feature="clip", per_frame=True),
        lambda n: ("export", out / f"{n}.parquet", "--feature", "clip", "--per-frame"),
    )
    yield _Use("extract, one video", lambda n: videos.extract(files[n]), lambda n: ("extract", files[n]))
    yield _Use("remove", lambda n: videos.remove(files[n]), lambda n: ("remove", files[n]))
    yield long(
        "import",
        lambda n: videos.import_vectors(out / f"{n}.parquet", feature=f"imported{n}"),
        lambda n: ("import", out / f"{n}.parquet", "--feature", f"imported{n}"),
    )


def _timed(use: _Use, store: Path, client: Client) -> dict[str, float]:
    """Milliseconds by interface. A warm interface is called once beforehand, to load its models and build indexes."""

    def warm_ms(call: Callable[[int], object]) -> float:
        call(0)
        return 1000 * float(np.median([seconds_of(partial(call, number)) for number in range(1, _WARM_CALLS)]))

    times = {"python": 1000 * seconds_of(partial(use.python, 0)) if use.long else warm_ms(use.python)}
    if use.request:
        requests = list(map(use.request, range(_WARM_CALLS)))
        times["http"] = warm_ms(lambda n: client.get(requests[n][0], **requests[n][1]))
    return times | {"command": 1000 * reelseek(*use.command(_COMMAND_CALL), "--store", store).seconds}


def interfaces(store: Path, captions: Path, unstored: Path, videos: int = 1000, only: str = "") -> list[dict[str, Any]]:
    """Milliseconds for each feature whose name matches ONLY, among VIDEOS videos: STORE's, and blends of them.

    UNSTORED is a folder of short videos that STORE lacks.
    """
    listed, files, rows = read_captions(captions), [found.path for found in find_videos([unstored])], []
    texts, ids = [caption.text for caption in listed[::500]], Collection(store).ids()[:20]
    with scratch_folder() as scratch:
        _fill(scratch, Store(store), listed, videos)
        collection = Collection(scratch / "store", device="cpu")
        collection.search("build the indexes")
        uses = [
            *_searches(collection, texts, ids, files),
            *_exports(collection, texts, scratch),
            *_verifications(collection, ids),
            *_upkeep(collection, files, scratch),
        ]
        with serving(collection.path, "--device", "cpu") as (port, _):
            for use in (use for use in uses if re.search(only, use.name)):
                rows.append({"feature": use.name, **_timed(use, collection.path, Client(port))})
    return rows


COMMANDS = (interfaces,)
