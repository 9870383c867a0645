"""Installed outside the checkout, from a wheel and from a git URL. Dependencies are borrowed, not downloaded again."""

import json
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest
from toy import COLOURS_FEATURE

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_the_two_commands_work_when_installed(tmp_path, folder, kind):
    source, pip = tmp_path / "source", [sys.executable, "-m", "pip"]
    for package in PROJECT["tool"]["setuptools"]["package-dir"].values():
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    if kind == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
        wanted = next(tmp_path.glob("*.whl"))
    else:
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
            run(*git, *step)
        wanted = f"git+{source.as_uri()}"
    venv.create(tmp_path / "env")
    run(*pip, "--python", tmp_path / "env/bin/python", "install", "--no-deps", wanted)
    shutil.rmtree(source)
    [packages] = (tmp_path / "env/lib").glob("python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run(tmp_path / "env/bin/reelseek", "extract", folder, "--features", COLOURS_FEATURE, cwd=tmp_path)
    hit = json.loads(run(tmp_path / "env/bin/reelseek", "search", "blue", "-k1", "--json", cwd=tmp_path))
    assert hit["video_id"] == "b.mp4"
    assert (packages / "reelseek/server/page/app.js").exists()
    assert not (packages / "index").exists()


def test_the_gpu_environment_lists_every_dependency():
    listed = {line.strip(" -") for line in (ROOT / "environment.yml").read_text().splitlines()}
    assert [each for each in PROJECT["project"]["dependencies"] if each not in listed] == ["faiss-cpu>=1.14.2"]
