"""Search from a cold start, among long videos and under load."""

import http.client
import json
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np

from reelseek import Collection
from reelseek.benchmarks.processes import REELSEEK, median_ms, reelseek, run, scratch_folder, seconds_of, serving
from reelseek.benchmarks.speed.collections import copy_features, join_hours_into
from reelseek.core.arrays import slices, unit
from reelseek.index.codes import Codes
from reelseek.search.query_bank import as_bank, read_queries
from reelseek.store.store import Store

PLAIN_COLD = "import open_clip as o; o.create_model('ViT-B-32-quickgelu', 'openai').encode_text(o.tokenize(['a dog']))"
_QUERIES = 200
_COLD_QUERIES = ("a dog catches a frisbee", "two people cook in a kitchen", "rain", "a red car at dusk", "tennis")


class Client:
    """One kept-alive connection to a server on loopback."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)

    def get(self, route: str, **parameters: object) -> bytes:
        self._connection.request("GET", f"/api/{route}?{urlencode(parameters)}")
        body = (response := self._connection.getresponse()).read()
        if response.status != 200:
            raise http.client.HTTPException(f"{response.status}: {body[:200]!r}")
        return body

    def search(self, text: str) -> list[str]:
        return [hit["video_id"] for hit in json.loads(self.get("search", q=text, k=10))["hits"]]


def caption_queries(captions: Path) -> list[str]:
    return as_bank(read_queries(captions))[:_QUERIES]


def plain_search_ms(store: Store, texts: Sequence[str]) -> float:
    """open_clip's float32 text tower, and FAISS's flat index."""
    import open_clip

    model = open_clip.create_model("ViT-B-32-quickgelu", "openai").eval().requires_grad_(False)
    tokenizer, feature = open_clip.get_tokenizer("ViT-B-32"), store.feature("clip")
    flat = Codes.flat(feature.identity.dim).index
    for part in slices(len(feature), 65_536):
        flat.add(unit(feature.pooled(np.arange(part.start, part.stop))))
    return median_ms(lambda text: flat.search(model.encode_text(tokenizer([text]), normalize=True).numpy(), 10), texts)


def first_answers(port: int, texts: Sequence[str]) -> tuple[list[list[str]], float]:
    """Each text's hits, and the median time in milliseconds. None has been asked before."""
    client, answers, seconds = Client(port), [], []
    for text in texts:
        seconds.append(seconds_of(lambda: answers.append(client.search(text))))  # noqa: B023
    return answers, 1000 * float(np.median(seconds))


def private_mb(pid: int) -> float:
    """Memory that is the process's own, as opposed to mapped files."""
    return (
        next(int(line.split()[1]) for line in Path(f"/proc/{pid}/status").read_text().splitlines() if "RssAnon" in line)
        / 1024
    )


def _blended(ids: list[str]) -> list[str]:
    return [video for video in ids if video.startswith("blends/")]


def load(store: Path, captions: Path, videos: Path, clients: int = 32, seconds: int = 60) -> dict[str, Any]:
    """CLIENTS query a server on loopback while VIDEOS are extracted into its STORE, which `blended-stores` made.

    An answer is wrong if, extracted videos aside, it is not the start of the answer from before the load.
    """
    texts = caption_queries(captions)
    with serving(store, "--device", "cpu") as (port, pid):
        expected = {text: _blended(Client(port).search(text)) for text in texts}
        before, deadline = json.loads(Client(port).get("health"))["videos"], time.monotonic() + seconds

        def ask(number: int) -> list[tuple[float, str]]:
            client, random, outcomes = Client(port), np.random.default_rng(number), []
            while time.monotonic() < deadline:
                started = time.monotonic()
                try:
                    text = texts[random.integers(len(texts))]
                    old = _blended(client.search(text))
                    verdict = "right" if old == expected[text][: len(old)] else "wrong"
                except (OSError, http.client.HTTPException):
                    client, verdict = Client(port), "error"
                outcomes.append((time.monotonic() - started, verdict))
            return outcomes

        writing = [*REELSEEK, "extract", str(videos), "--store", str(store), "--device", "cpu"]
        with subprocess.Popen(writing, stdout=subprocess.DEVNULL) as extraction, ThreadPoolExecutor(clients) as pool:
            asking, memory = pool.map(ask, range(clients)), []
            while time.monotonic() < deadline:
                memory.append(round(private_mb(pid)))
                time.sleep(seconds / 12)
            latencies, verdicts = zip(*(outcome for outcomes in asking for outcome in outcomes), strict=True)
            extraction.terminate()
        added = json.loads(Client(port).get("health"))["videos"] - before
    rates = {"queries_per_second": len(verdicts) / seconds, "p99_ms": 1000 * float(np.percentile(latencies, 99))}
    return {
        **rates,
        "errors": verdicts.count("error"),
        "wrong": verdicts.count("wrong"),
        "videos_added": added,
        "server_private_mb": memory,
    }


def cold(store: Path, features: str = "clip") -> dict[str, Any]:
    """A whole `search` command beside a script that only loads open_clip and encodes the query; a server's memory."""
    with scratch_folder() as scratch:
        copy_features(Store(scratch, create=True), Store(store), features.split(","))
        # The first search builds the index, and writes the bytecode that an installed package has.
        reelseek("search", "a first query", "--store", scratch, environment={"PYTHONDONTWRITEBYTECODE": ""})
        seconds = np.median([reelseek("search", text, "--store", scratch).seconds for text in _COLD_QUERIES])
        plain = min(run([sys.executable, "-c", PLAIN_COLD]).seconds for _ in range(2))
        with serving(scratch) as (port, pid):
            _, http_ms = first_answers(port, _COLD_QUERIES)
            memory = private_mb(pid)
    return {
        "seconds": seconds,
        "plain_seconds": plain,
        "ratio": plain / seconds,
        "http_ms": http_ms,
        "server_private_mb": memory,
    }


def hours(store: Path, videos: int = 1000, keep: Path | None = None) -> dict[str, Any]:
    """Warm searches among VIDEOS one-hour videos, each joined from STORE's clips."""
    with scratch_folder() as scratch:
        target = Store(keep or scratch, create=True)
        if not target.feature_names():
            join_hours_into(target, Store(store), "clip", videos)
        collection = Collection(target.root, device="cpu")
        timings = {f"k_{k}_ms": median_ms(partial(collection.search, k=k), _COLD_QUERIES) for k in (10, 1000)}
        command = reelseek("search", _COLD_QUERIES[0], "-k", 1000, "--store", target.root)
    return {"videos": videos, **timings, "cold_k_1000_seconds": command.seconds}


COMMANDS = (cold, hours, load)
