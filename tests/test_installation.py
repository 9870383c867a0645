"""Installed outside the checkout, with no extras. Dependencies are borrowed, not downloaded again."""

import ast
import json
import os
import shutil
import subprocess
import sys
import tomllib
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from toy import COLOURS_FEATURE

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def brought_by(requirements):
    """The names of the distributions that pip would install."""
    seen, waiting = set(), [(Requirement(text), "") for text in requirements]
    while waiting:
        wanted, extra = waiting.pop()
        if wanted.marker is None or wanted.marker.evaluate({"extra": extra}):
            new = {(canonicalize_name(wanted.name), each) for each in ("", *wanted.extras)} - seen
            seen |= new
            waiting += [(Requirement(text), each) for name, each in new for text in metadata.requires(name) or ()]
    return {name for name, _ in seen}


@pytest.fixture(scope="module")
def plain_packages(tmp_path_factory):
    """A folder of links to what a plain install brings, and to nothing else."""
    folder = tmp_path_factory.mktemp("plain")
    for distribution in map(metadata.distribution, brought_by(PROJECT["project"]["dependencies"])):
        for name in {line.split(",")[0].split("/")[0] for line in distribution.read_text("RECORD").splitlines()}:
            if name not in ("..", "__pycache__") and not (folder / name).is_symlink():
                (folder / name).symlink_to(distribution.locate_file(name))
    return folder


@pytest.mark.parametrize("kind", ["wheel", "git"])
@pytest.mark.slow
def test_the_two_commands_work_when_installed(tmp_path, folder, plain_packages, kind):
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
    (packages / "borrowed.pth").write_text(str(plain_packages))
    run(tmp_path / "env/bin/reelseek", "extract", folder, "--features", COLOURS_FEATURE, cwd=tmp_path)
    hit = json.loads(run(tmp_path / "env/bin/reelseek", "search", "blue", "-k1", "--json", cwd=tmp_path))
    assert hit["video_id"] == "b.mp4"
    assert (packages / "reelseek/server/page/app.js").exists()
    assert not (packages / "index").exists()


_USE_PRESETS = """
import importlib.util, sys, torch
from reelseek.extract.encoders.loading import load_pretrained
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.encoders.transformers_models import load_tokenizer

assert importlib.util.find_spec("ray") is None
# Only in its tokenizer, which needs protobuf, does siglip differ from siglip2.
assert load_tokenizer(Spec.parse("siglip").model).tokenize("dog") == ["▁dog"]
for name in sys.argv[1:]:
    model = load_pretrained(Spec.parse(name))
    pixels = torch.zeros(1, *model.framing.shape, dtype=torch.uint8)
    print(name, model.embed(model.normalise(pixels)).shape[1])
    if model.tokenize:
        print(name, model.embed_text(model.tokenize(["a dog"])).shape[1])
"""


@pytest.mark.weights
def test_the_presets_run_with_no_extras(tmp_path, plain_packages):
    package = tmp_path / "reelseek"
    shutil.copytree(ROOT / "reelseek", package)
    for name in ("core", "store", "extract"):
        (package / name).symlink_to(ROOT / name)
    widths = {"clip": [512, 512], "siglip2": [768, 768], "resnext": [2048], "xclip": [512]}
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [tmp_path, plain_packages]))}
    said = run(sys.executable, "-S", "-c", _USE_PRESETS, *widths, env=environment, cwd=tmp_path)
    assert said.splitlines() == [f"{name} {width}" for name, each in widths.items() for width in each]


def test_all_that_the_product_imports_is_declared():
    """Many imports lie inside functions, where only a rare path would show that one is missing."""
    extras = [
        text for name, texts in PROJECT["project"]["optional-dependencies"].items() if name != "dev" for text in texts
    ]
    declared = brought_by(PROJECT["project"]["dependencies"]) | {
        canonicalize_name(Requirement(text).name) for text in extras
    }
    imported = set()
    for package in set(PROJECT["tool"]["setuptools"]["package-dir"].values()) - {"benchmarks"}:
        for file in (ROOT / package).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Import):
                    imported |= {alias.name.partition(".")[0] for alias in node.names}
                elif isinstance(node, ast.ImportFrom):
                    imported.add(node.module.partition(".")[0])
    providers = metadata.packages_distributions()
    others = imported - sys.stdlib_module_names - {"reelseek"}
    assert [name for name in others if not declared & set(map(canonicalize_name, providers.get(name, ())))] == []


def test_the_gpu_environment_lists_every_dependency():
    listed = {line.strip(" -") for line in (ROOT / "environment.yml").read_text().splitlines()}
    assert [each for each in PROJECT["project"]["dependencies"] if each not in listed] == ["faiss-cpu>=1.14.2"]
