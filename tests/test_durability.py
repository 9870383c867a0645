"""Real processes, killed or starved, lose nothing that was committed."""

import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from toy import COLOURS, COLOURS_FEATURE, Colours, colour_video

from reelseek import Collection
from reelseek.benchmarks.robustness import QUICK_COMMITS, largest_difference
from reelseek.extract.planning import plan
from reelseek.extract.sources import survey


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("footage"), np.random.default_rng(0)
    for number in range(24):
        colour_video(root / "videos" / f"{number}.mp4", *((str(c), 1) for c in random.permutation(list(COLOURS))))
    unbroken = Collection(root / "unbroken", device="cpu")
    unbroken.extract(root / "videos", features=COLOURS_FEATURE)
    return root / "videos", unbroken.store


def start(source, videos, **options):
    arguments = ["extract", source, "--features", COLOURS_FEATURE, "--store", videos.path, "--device", "cpu"]
    environment = {**os.environ, "TOY_SECONDS_A_BATCH": "0.15", "OMP_NUM_THREADS": "2"}
    return subprocess.Popen(
        [sys.executable, "-c", QUICK_COMMITS, *arguments], env=environment, stderr=subprocess.PIPE, text=True, **options
    )


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def count(videos):
    return videos.info().videos if (videos.path / "features").exists() else 0


@pytest.mark.slow
def test_kills_and_interrupts_then_a_rerun_give_the_unbroken_store(videos, footage):
    for delay, how in ((0.0, signal.SIGKILL), (0.13, signal.SIGINT), (0.31, signal.SIGKILL)):
        before, process = count(videos), start(footage[0], videos)
        wait_for(lambda: count(videos) > before or process.poll() is not None)  # noqa: B023
        seen = count(videos)
        time.sleep(delay)
        process.send_signal(how)
        assert "Traceback" not in process.communicate()[1]
        assert count(videos) >= seen
    committed = count(videos)
    assert committed > 0
    assert videos.extract(footage[0]).skipped == committed
    assert largest_difference(videos.store, footage[1]) == 0


@pytest.mark.slow
def test_two_runs_and_a_compactor_at_once(videos, footage):
    processes = [start(footage[0], videos) for _ in range(2)]
    wait_for(lambda: count(videos))
    counts = []
    while any(process.poll() is None for process in processes):
        videos.compact()
        counts.append(len(videos.search("red", k=99, plain=True)))
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * 2
    assert counts == sorted(counts)
    assert largest_difference(videos.store, footage[1]) == 0


@pytest.mark.slow
def test_a_full_disk_is_one_line_and_loses_nothing(videos, footage):
    import resource

    videos.extract(footage[0] / "0.mp4", features=COLOURS_FEATURE)
    plan(videos.store, survey([footage[0]]), ["colours"])  # So that the first write to fail is a shard's.
    process = start(footage[0], videos, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))
    assert re.fullmatch(f"error: File too large: '{videos.path}/features/colours/.*h5'\n", process.communicate()[1])
    assert process.returncode == 1
    assert (count(videos), videos.check().damaged) == (1, [])
    videos.extract(footage[0])
    assert largest_difference(videos.store, footage[1]) == 0


@pytest.mark.slow
def test_a_long_video_resumes_where_it_was_killed(videos, tmp_path, monkeypatch):
    steps = list(COLOURS) * 30
    source = colour_video(tmp_path / "long.mp4", *((colour, 1) for colour in steps), fps=1)
    process = start(source, videos)
    wait_for(lambda: list(videos.path.glob("features/colours/unfinished/*.npz")))
    process.kill()
    process.communicate()
    encoded, encode = [], Colours.encode
    monkeypatch.setattr(Colours, "encode", lambda self, pixels: encoded.append(len(pixels)) or encode(self, pixels))
    videos.extract(source)
    entry = videos.store.feature("colours").get("long.mp4")
    assert [list(COLOURS)[row] for row in entry.frames.argmax(1)] == steps
    assert entry.seconds.tolist() == list(range(240))
    assert sum(encoded) <= 240 - 32 + 1
    assert not list(videos.path.glob("features/colours/unfinished/*.npz"))


@pytest.mark.slow
def test_two_ray_nodes_with_one_killed_midway(videos, footage, monkeypatch):
    from reelseek.benchmarks.two_nodes import extract_on_two_nodes

    monkeypatch.setenv("TOY_SECONDS_A_BATCH", "0.3")
    outcome, killed_at = extract_on_two_nodes(videos.path, footage[0], COLOURS_FEATURE, kill=True)
    assert 0 < killed_at < 24
    assert outcome["done"] == 24
    assert largest_difference(videos.store, footage[1]) == 0


@pytest.mark.slow
def test_ray_started_locally(videos, footage, cli):
    assert cli("extract", footage[0], "--features", COLOURS_FEATURE, "--ray", "local", "--json").rows[0]["done"] == 24
    assert largest_difference(videos.store, footage[1]) == 0
