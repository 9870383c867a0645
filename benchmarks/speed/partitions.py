"""An index built and served on two Ray nodes on loopback, beside one process."""

import http.client
import json
import os
import signal
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from reelseek import Collection
from reelseek.benchmarks.processes import reelseek, scratch_folder, serving
from reelseek.benchmarks.speed.collections import blend_into
from reelseek.benchmarks.speed.search import Client, caption_queries
from reelseek.benchmarks.two_nodes import two_nodes
from reelseek.store.store import Store

_PATIENCE_SECONDS = 120


def _answer(client: Client, text: str) -> dict[str, Any]:
    return json.loads(client.get("search", q=text, k=10))


def _under_load(
    port: int, expected: Mapping[str, object], clients: int, is_over: Callable[[Counter[str], float], bool]
) -> dict[str, float]:
    """An answer is right if its hits, scores included, are the expected ones, and wrong unless it says otherwise."""
    texts, started, verdicts = list(expected), time.monotonic(), list[str]()

    def ask(number: int) -> None:
        client, random = Client(port), np.random.default_rng(number)
        while not is_over(Counter(verdicts), time.monotonic() - started):
            text = texts[random.integers(len(texts))]
            try:
                answer = _answer(client, text)
            except (OSError, http.client.HTTPException):
                client = Client(port)
                verdicts.append("errors")
                continue
            is_right = answer["hits"] == expected[text]
            verdicts.append("incomplete" if answer["incomplete"] else "right" if is_right else "wrong")

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(ask, range(clients)))
    seconds = time.monotonic() - started
    counts = {verdict: verdicts.count(verdict) for verdict in ("right", "incomplete", "wrong", "errors")}
    return {**counts, "seconds": seconds, "queries_per_second": len(verdicts) / seconds}


def _kill_with_descendants(pid: int) -> None:
    """As a power cut would. Ray's workers have process groups of their own, and outlive their node by seconds."""
    doomed = [pid]
    for parent in doomed:
        for children in Path(f"/proc/{parent}/task").glob("*/children"):
            with suppress(OSError):
                doomed += map(int, children.read_text().split())
    for each in doomed:
        with suppress(ProcessLookupError):
            os.kill(each, signal.SIGKILL)


def _finds_added_video(root: Path, port: int, text: str) -> bool:
    videos = Collection(root, device="cpu")
    videos.import_vectors({"added": videos.encode_text(text)[0]}, feature=videos.store.feature_names()[0])
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while "added" not in Client(port).search(text) and time.monotonic() < deadline:
        time.sleep(0.2)
    return time.monotonic() < deadline


def search_on_two_nodes(
    root: Path, texts: Sequence[str], index_options: Sequence[object], *, clients: int, seconds: float
) -> dict[str, Any]:
    """``after_kill`` lasts until whole answers come again."""

    def time_is_up(_: Counter[str], passed: float) -> bool:
        return passed > seconds

    def is_whole_again(verdicts: Counter[str], passed: float) -> bool:
        return verdicts["right"] > clients or passed > _PATIENCE_SECONDS

    with two_nodes() as (address, second, settings):
        on_ray = ("--device", "cpu", "--ray", address)
        built = reelseek("index", "--store", root, *on_ray, *index_options, environment=settings)
        result = {"partitions": built.json["partitions"], "build_seconds": built.seconds}
        with serving(root, "--device", "cpu") as (port, _):
            expected = {text: _answer(Client(port), text)["hits"] for text in texts}
            result["one_process"] = _under_load(port, expected, clients, time_is_up)
        with serving(root, *on_ray, environment=settings) as (port, _):
            result["before_kill"] = _under_load(port, expected, clients, time_is_up)
            _kill_with_descendants(second.pid)
            result["after_kill"] = _under_load(port, expected, clients, is_whole_again)
            result["after_reload"] = _under_load(port, expected, clients, time_is_up)
            result["finds_added_video"] = _finds_added_video(root, port, texts[0])
    return result


def search_on_ray(
    store: Path, captions: Path, videos: int = 400_000, partitions: int = 4, clients: int = 32, seconds: float = 15
) -> dict[str, Any]:
    """Blend VIDEOS from STORE's CLIP frames. CLIENTS query them in one process, on two nodes, and as one is killed."""
    with scratch_folder() as scratch:
        blend_into(Store(scratch, create=True), Store(store), "clip", videos)
        options = "--partition-size", videos // partitions
        return search_on_two_nodes(scratch, caption_queries(captions), options, clients=clients, seconds=seconds)


COMMANDS = (search_on_ray,)
