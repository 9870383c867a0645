"""The docs' examples run as written, with toy encoders standing in for the named ones."""

import itertools
import re
import shlex
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image
from toy import colour_video, flat
from typer.testing import CliRunner

import reelseek.benchmarks.__main__
import reelseek.extract.declared  # These read the real presets on import, so that must come before the stand-ins.
from reelseek import Collection
from reelseek.cli import app
from reelseek.extract.encoders.spec import PRESETS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, *languages):
    return [
        block
        for block in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
        if block[0] in languages
    ]


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name, stand_in in (("clip", "Colours"), ("siglip", "Colours"), ("siglip2", "Colours"), ("resnext", "Motion")):
        monkeypatch.setitem(PRESETS, name, f"python:toy:{stand_in}")
    orders = list(itertools.permutations(["red", "green", "blue"]))
    takes = {f"{'-'.join(order)}{take}": order for order in orders for take in range(4)}
    for name, order in takes.items():
        colour_video(tmp_path / "Videos" / "trips" / f"{name}.mp4", *order)
    for name, order in zip(("reference", "attempt", "another"), orders, strict=False):
        colour_video(tmp_path / f"{name}.mp4", *order)
    for number in (1, 2, 3):
        colour_video(tmp_path / f"take{number}.mp4", *orders[0])
    Image.fromarray(flat("red")).save("photo.jpg")
    np.savez("cnn.npz", ids=list(takes), features=np.eye(len(takes)))
    Path("queries.txt").write_text("\n".join(f"red thing {number}" for number in range(60)))
    Path("captions.csv").write_text("\n".join(["video_id,caption", *(f"{n},first {o[0]}" for n, o in takes.items())]))
    Path("steps.csv").write_text("video_id,step,start_seconds,end_seconds\ntake1,a,0,2\ntake1,b,2,4\ntake1,c,4,6")
    Path("procedures.csv").write_text("\n".join(["video_id,procedure", *(f"{name},{name[:-1]}" for name in takes)]))
    Path("pairs.csv").write_text("first,second,same\nreference.mp4,attempt.mp4,no\nreference.mp4,red-green-blue0,yes")


def pages_with_examples():
    for page in PAGES:
        if code := "".join(code for _, code in blocks(page, "sh", "python")):
            yield pytest.param(page, id=page.name, marks=[pytest.mark.slow] if "reelseek train" in code else [])


@pytest.mark.parametrize("page", list(pages_with_examples()))
def test_examples_run(workspace, page, monkeypatch):
    if not any("extract" in code for _, code in blocks(page, "sh", "python")):
        Collection().extract("~/Videos", features="clip,resnext")
    for language, code in blocks(page, "sh", "python"):
        if language == "python":
            monkeypatch.setitem(sys.modules, "example", module := types.ModuleType("example"))
            exec(code, vars(module))
            continue
        for line in code.splitlines():
            result = CliRunner().invoke(app, shlex.split(line, comments=True)[1:], catch_exceptions=False)
            assert (result.exit_code, bool(result.stdout)) == (0, True), (line, result.output)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_other_commands_parse_and_links_lead_somewhere(page):
    text = page.read_text()
    for _, code in blocks(page, "bash"):
        for which, name, rest in re.findall(r"reelseek(\.benchmarks)? (?:--save \S+ )?([a-z-]+)(.*)", code):
            command = typer.main.get_command(reelseek.benchmarks.__main__.app if which else app).commands[name]
            known = {option for parameter in command.params for option in (*parameter.opts, *parameter.secondary_opts)}
            assert set(re.findall(r"--[a-z-]+", rest)) <= known
    for target, anchor in re.findall(r"\]\(((?!http)[^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor


def test_the_list_of_commands_cuts_no_summary_short():
    assert "..." not in CliRunner().invoke(app, ["--help"]).stdout.partition("Commands:")[2]


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"]({page.relative_to(ROOT)})" not in readme] == []
