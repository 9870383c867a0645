"""Playing a hit, moving its ends and taking it out."""

import json
from zipfile import ZipFile

import browsers
import opentimelineio as otio
import pytest
from playwright.sync_api import expect
from sounding import numbers_in
from using import WATCHING, downloaded, press


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    with browsers.firefox(tmp_path_factory.mktemp("profile")) as client:
        yield client


@pytest.fixture(params=["chromium", "firefox"])
def viewer(request, site):
    """Opens an address, and gives a function that awaits a script there."""

    def in_chromium(address):
        page = request.getfixturevalue("page")
        page.goto(site + address)
        return page.evaluate

    def in_firefox(address):
        client = request.getfixturevalue("firefox")
        client.navigate("about:blank")
        client.navigate(site + address)
        return lambda script: client.execute_script(f"{WATCHING}; return window.{script}", sandbox=None)

    return in_chromium if request.param == "chromium" else in_firefox


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "length", "frames", "listen"),
    [
        ("plain.mp4", 8, {"5.005": 150, "0:01.068": 32, "7.98": 239}, 3),
        ("ac3.mkv", 8, {"6.04": 151, "1.32": 33, "0": 0, "7.96": 199}, 3),
        ("old.avi", 110, {"0:10": 20, "1:49.5": 219, "0:51": 102}, 81),
    ],
)
def test_every_format_plays_with_sound_on_its_true_clock(viewer, name, length, frames, listen):
    run = viewer(f"#watch={name}&from={length / 2}&to={length}")
    assert run("watching.ready('#player').then((video) => video.currentTime)") >= length / 2
    assert run("watching.ready('#player').then((video) => video.duration)") == pytest.approx(length, abs=0.3)
    assert run("watching.ready('#player').then((video) => video.src.startsWith('blob:'))") == (name != "plain.mp4")
    assert run(f"watching.framesAt({json.dumps(list(frames))})") == list(frames.values())
    # The AVI plays on from one converted part, which began at 0:51, into the next.
    if name == "old.avi":
        run("watching.ready('#player').then((video) => watching.until(() => video.buffered.end(0) > 80))")
    played = run(f"watching.play({listen - 0.5}, {listen + 0.5})")
    assert played["sounds"]
    assert played["second"] is None or played["at"] - 1.5 < played["second"] < played["at"] + 0.5


def test_a_clips_ends_are_moved_and_it_is_linked_downloaded_and_exported(page, root, site):
    page.goto("/#q=yellow")
    page.locator(".pick").first.check()
    page.goto("/#watch=ac3.mkv&from=1&to=2")
    expect(page.locator("#path")).to_have_text(str(root / "in" / "ac3.mkv"))
    press(page, "Pick")
    page.evaluate("watching.framesAt(['1.2'])")
    page.locator("#player").press(".")
    page.keyboard.press("i")
    strip = page.locator("#player .strip").bounding_box()
    page.locator("#player .handle").last.hover()
    page.mouse.down()
    page.mouse.move(strip["x"] + strip["width"] * 2.4 / 8, strip["y"])
    page.mouse.up()
    expect(page.get_by_label("End", exact=True)).to_have_value("0:02.40")
    press(page, "Play clip")
    expect(page.locator("#player video")).to_have_js_property("paused", True)
    assert page.evaluate("watching.frame()") == 59
    page.get_by_role("link", name="Copy link").click()
    assert page.evaluate("navigator.clipboard.readText()") == page.url == f"{site}#watch=ac3.mkv&from=1.24&to=2.4"
    clip = downloaded(page, "Download clip")
    assert (clip.suggested_filename, numbers_in(clip.path())) == ("ac3_0m01s-0m02s.mp4", list(range(31, 60)))
    press(page, "Close")
    assert ZipFile(downloaded(page, "Export").path()).namelist() == [
        "01_steps_0m02s-0m04s.mp4",
        "02_ac3_0m01s-0m02s.mp4",
    ]
    page.get_by_label("Export as").select_option("otio")
    page.get_by_label("Pad").fill("1")
    timeline = otio.adapters.read_from_string(downloaded(page, "Export").path().read_text())
    assert [clip.source_range.start_time.to_seconds() for clip in timeline.video_tracks()[0]] == [1, 0.24]


def test_more_like_this_goes_by_the_moment(page):
    page.goto("/#watch=steps.mp4&from=4&to=6")
    page.get_by_role("link", name="More like this").click()
    expect(page.get_by_role("status")).to_contain_text("steps.mp4, 0:04–0:06")
    expect(page.locator(".card").first).to_contain_text("many")
