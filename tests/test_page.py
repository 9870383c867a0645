"""The page in real Chromium, against a real server on loopback."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from toy import COLOURS_FEATURE, colour_video, flat, write

from reelseek import Collection
from reelseek.benchmarks.processes import serving

MARKUP = "<img src=x onerror=document.title=1>&#.mp4"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium on PATH")
    root = tmp_path_factory.mktemp("site")
    colour_video(root / "in" / "steps.mp4", "green", "yellow", "blue", "white")
    colour_video(root / "in" / "skips.mp4", "green", "white")
    colour_video(root / "in" / MARKUP, "red")
    write(root / "in" / "old.avi", [flat("purple")] * 30, codec="mpeg4")
    Collection(root / "store", device="cpu").extract(root / "in", features=COLOURS_FEATURE)
    with serving(root / "store", "--device=cpu") as (port, _), sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=chromium, args=quiet), f"http://127.0.0.1:{port}/"


@pytest.fixture
def page(site):
    page, faults = site[0].new_page(base_url=site[1]), []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith((site[1], "data:")) or faults.append(request.url))
    expect.set_options(timeout=20_000)
    page.goto("/")
    yield page
    page.close()
    assert not faults


def test_search_play_and_more_like_this_by_keyboard(page):
    expect(page.get_by_role("status")).to_contain_text("4 videos")
    page.keyboard.type("blue\n")
    expect(page.locator(".card").first).to_contain_text("0:04–0:06steps.mp4")
    for _ in range(4):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#player .match")).to_have_count(8)
    expect(page.locator("#player video")).to_have_js_property("videoWidth", 64)
    assert page.locator("#player video").evaluate("video => video.currentTime") >= 4
    page.get_by_role("link", name="More like this").press("Enter")
    expect(page.get_by_role("status")).to_have_text("Videos like steps.mp4")
    expect(page.locator(".card").first).to_contain_text("skips.mp4")


def test_names_and_queries_stay_text(page):
    page.get_by_role("searchbox").fill("red <b>bold</b>")
    page.keyboard.press("Enter")
    expect(page.locator(".card b").first).to_have_text(MARKUP)
    expect(page.get_by_role("status")).to_contain_text("red <b>bold</b>")
    expect(page.locator(".card img").first).to_have_js_property("naturalWidth", 64)
    assert page.title() == "reelseek"


def test_a_format_that_browsers_cannot_play_gets_a_preview(page):
    page.goto("/#q=purple")
    page.locator(".card").first.click()
    expect(page.locator("#player")).to_contain_text("a preview")
    expect(page.locator("#player video")).to_have_js_property("videoWidth", 64)


def test_comparing_at_a_phones_width(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.get_by_role("link", name="Compare").click()
    page.get_by_label("Reference").fill("steps.mp4")
    page.get_by_label("Attempt").fill("skips.mp4")
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_have_text("Different procedure")
    expect(page.locator("#differences")).to_contain_text("Missingreference 0:02–0:04, attempt at 0:02")
    expect(page.locator("#player-a .missing")).to_have_count(2)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_loading_and_error_states(page):
    held = []
    page.route("**/api/search?*", lambda route: held.append(route))
    page.get_by_role("searchbox").fill("red")
    with page.expect_request("**/api/search?*"):
        page.keyboard.press("Enter")
    expect(page.locator(".ghost")).to_have_count(8)
    held[0].abort()
    expect(page.locator("#status.error")).to_have_text("The server cannot be reached.")
    page.goto("/#like=nothing")
    expect(page.locator("#status.error")).to_contain_text("No video with that id")


def test_the_api_docs(page):
    page.goto("/docs")
    expect(page.locator("[data-path='/api/search']")).to_be_visible()
