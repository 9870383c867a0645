import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from toy import COLOURS_FEATURE, WORDS_FEATURE, colour_video, word_vector

from reelseek import Collection

TESTS = Path(__file__).parent

settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REELSEEK_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("REELSEEK_CONFIG", str(tmp_path_factory.mktemp("config")))
        patch.setenv("PYTHONPATH", str(TESTS), prepend=os.pathsep)
        patch.delenv("REELSEEK_STORE", raising=False)
        patch.delenv("REELSEEK_TOKEN", raising=False)
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("weights") or item.path.parent.name == "page":
            item.add_marker(pytest.mark.slow)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            (pytest.fail if os.environ.get("REELSEEK_REQUIRE_GPU") else pytest.skip)("needs a GPU")


@pytest.fixture
def videos(tmp_path):
    """A collection whose store does not exist yet."""
    return Collection(tmp_path / "store", device="cpu")


@pytest.fixture
def folder(tmp_path):
    for name, steps in {
        "a.mp4": ["red"],
        "b.mp4": ["green", "blue"],
        "trips/c.mp4": ["yellow", "yellow", "purple"],
    }.items():
        colour_video(tmp_path / "videos" / name, *steps)
    return tmp_path / "videos"


@pytest.fixture
def filled(videos, folder):
    videos.extract(folder, features=COLOURS_FEATURE)
    return videos


@pytest.fixture
def put(videos, tmp_path):
    """Import ``{id: array}`` as a feature."""

    def put(feature, arrays, **options):
        np.savez(tmp_path / "arrays.npz", **arrays)
        return videos.import_vectors(tmp_path / "arrays.npz", feature=feature, **options)

    return put


@pytest.fixture
def captioned(put, tmp_path):
    """120 videos of a thing and an action. ``words`` sees the thing; ``motion``, with no text side, the action."""
    random = np.random.default_rng(0)
    rows, words, motion = ["video_id,caption,split"], {}, {}
    for number in range(120):
        thing, action = f"thing{number % 4}", f"action{number // 4 % 6}"
        words[f"v{number}"] = word_vector(thing) + random.normal(0, 0.05, (3 + number % 5, 32))
        motion[f"v{number}"] = word_vector(f"seen {action}", 24) + random.normal(0, 0.03, (2, 24))
        split = "train" if number < 72 else "val" if number < 96 else "test"
        rows += [f"v{number},{opening} {thing} {action},{split}" for opening in ("a", "the", "one", "some")]
    put(WORDS_FEATURE, words)
    put("motion", motion)
    (tmp_path / "captions.csv").write_text("\n".join(rows))
    return tmp_path / "captions.csv"


@pytest.fixture
def cli(tmp_path):
    """Run the real command line on the test's store. With ``--json``, ``.rows`` holds what it printed."""

    def cli(*arguments, status=0, **environment):
        command = [sys.executable, "-m", "reelseek", *map(str, arguments)]
        environment = {**os.environ, "REELSEEK_STORE": str(tmp_path / "store"), **environment}
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment, check=False)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        done.rows = [json.loads(line) for line in done.stdout.splitlines()] if "--json" in arguments else None
        return done

    return cli


@pytest.fixture
def torchrun(videos):
    """Run a command on two CPU processes, and give its JSON."""

    def torchrun(*arguments):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        launcher = [
            sys.executable,
            "-m",
            "torch.distributed.run",
            "--nproc-per-node=2",
            "--master-addr=127.0.0.1",
            f"--master-port={port}",
        ]
        command = [
            *launcher,
            "-m",
            "reelseek",
            *map(str, arguments),
            "--device=cpu",
            f"--store={videos.path}",
            "--json",
        ]
        environment = {**os.environ, "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
        done = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads(done.stdout)

    return torchrun
