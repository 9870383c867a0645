"""The page in real browsers, against a real server on loopback."""

import re
from fractions import Fraction

import browsers
import pytest
from playwright.sync_api import expect
from sounding import sounding_video
from toy import COLOURS_FEATURE, colour_video
from using import LONG_NAME, MARKUP, STEPS, WATCHING

from reelseek import Collection
from reelseek.benchmarks.processes import serving


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("site")
    colour_video(root / "in" / "steps.mp4", *STEPS)
    colour_video(root / "in" / "skips.mp4", "green", "white")
    colour_video(root / "in" / "long.mp4", ("black", 40), ("purple", 5), ("black", 40), ("purple", 5), fps=1)
    colour_video(root / "in" / MARKUP, "red")
    colour_video(root / "in" / LONG_NAME, "purple")
    colour_video(root / "in" / "moved.mp4", ("white", 1))
    for number in range(40):
        colour_video(root / "in" / "many" / f"{number}.mp4", ((40, 150 + 2 * number, 220), 1), fps=1)
    sounding_video(root / "in" / "old.avi", 110, 2, "mpeg4", "mp2")
    sounding_video(root / "in" / "ac3.mkv", 8, 25, sound="ac3")
    sounding_video(root / "in" / "plain.mp4", 8, Fraction(30000, 1001))
    Collection(root / "store", device="cpu").extract(root / "in", features=COLOURS_FEATURE)
    (root / "in" / "moved.mp4").unlink()
    return root


@pytest.fixture(scope="module")
def site(root):
    with serving(root / "store", "--device=cpu") as (port, _):
        yield f"http://127.0.0.1:{port}/"


@pytest.fixture(scope="module")
def chromium():
    with browsers.chromium() as browser:
        yield browser


@pytest.fixture
def page(chromium, site):
    page, faults = chromium.new_page(base_url=site, permissions=["clipboard-read", "clipboard-write"]), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda sent: re.match(r"data:|(blob:)?http://127.0.0.1:", sent.url) or faults.append(sent.url))
    page.add_init_script(WATCHING)
    expect.set_options(timeout=30_000)
    yield page
    page.close()
    assert not faults
