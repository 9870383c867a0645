"""The search screen."""

import re
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect
from toy import flat
from using import LONG_NAME, MARKUP, drop, fits, press


def test_search_play_and_go_back_by_keyboard(page):
    page.goto("/")
    expect(page.get_by_role("status")).to_contain_text("49 videos")
    page.keyboard.type("yellow\n")
    expect(page.locator(".card").first).to_have_text("0:02–0:04steps.mp4")
    expect(page).to_have_title("yellow – reelseek")
    page.locator(".card a").nth(1).press("Alt+ArrowDown")
    expect(page.locator(".card a").nth(1)).to_be_focused()
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Enter")
    expect(page.locator("#player .match").first).to_be_visible()
    expect(page).to_have_title("steps.mp4 – reelseek")
    video = page.locator("#player video")
    expect(video).to_have_js_property("paused", False)
    page.keyboard.press("Space")
    page.keyboard.press("m")
    expect(video).to_have_js_property("paused", True)
    page.wait_for_function("() => localStorage.muted === 'true'")
    page.go_back()
    expect(page.locator("#watch")).to_be_hidden()
    expect(page.locator(".card a").first).to_be_focused()
    page.go_forward()
    page.reload()
    expect(video).to_have_js_property("muted", True)
    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile("#q=yellow$"))


def test_more_hits_on_scrolling_and_back_to_the_same_place(page):
    page.set_viewport_size({"width": 700, "height": 500})
    page.goto("/#q=cyan")
    expect(page.locator(".card")).to_have_count(24)
    page.locator(".card").last.scroll_into_view_if_needed()
    expect(page.locator(".card")).to_have_count(48)
    page.locator(".card a").nth(30).click()
    scrolled = page.evaluate("scrollY")
    page.get_by_role("link", name="More like this").click()
    expect(page.get_by_role("status")).to_contain_text("like")
    assert page.evaluate("scrollY") == 0
    page.go_back()
    press(page, "Close")
    expect(page).to_have_url(re.compile("#q=cyan$"))
    assert page.evaluate("scrollY") == scrolled > 1000


def test_filters_narrow_the_search_and_live_in_the_address(page):
    page.goto("/#q=purple")
    page.locator("#narrowing summary").click()
    page.get_by_label("Folder").fill("trips")
    page.keyboard.press("Enter")
    expect(page.locator(".card")).to_have_count(1)
    expect(page.locator(".card b")).to_have_text(Path(LONG_NAME).name)
    page.goto("/#q=purple&glob=long*")
    expect(page.get_by_label("Folder")).to_be_empty()
    page.get_by_label("All moments").check()
    expect(page.locator(".card time").filter(has_text=re.compile("0:40–0:45|1:25–1:30"))).to_have_count(2)
    with page.expect_request(re.compile("after=2020-01-31")):
        page.get_by_label("Filmed after").fill("2020-01-31")


def test_weak_hits_stand_apart_and_users_text_stays_text(page):
    def with_doubts(route):
        first, *rest = route.fetch().json()["hits"][:3]
        hits = [{**first, "weak": False, "words": "<i>said</i>"}, *({**hit, "weak": True} for hit in rest)]
        route.fulfill(json={"hits": hits, "notes": ["A <u>note</u>."]})

    page.route("**/api/search?*", with_doubts)
    page.goto("/#q=red <b>bold</b>")
    expect(page.get_by_role("status")).to_have_text("Best matches for “red <b>bold</b>”")
    expect(page.get_by_label("Matches", exact=True).locator(".caption")).to_have_text(f"{MARKUP}<i>said</i>")
    expect(page.get_by_label("Weak matches").locator(".card")).to_have_count(2)
    expect(page.locator(".notes")).to_have_text("A <u>note</u>.")
    expect(page.locator(".card img").first).to_have_js_property("naturalWidth", 64)


def test_search_by_a_dropped_file_and_errors_that_name_it_and_clear(page, tmp_path):
    Image.fromarray(flat("red")).save(tmp_path / "my photo.png")
    (tmp_path / "my notes.txt").write_text("words")
    page.goto("/#q=yellow")
    drop(page, "body", tmp_path / "my photo.png")
    expect(page.locator(".card b").first).to_have_text(MARKUP)
    expect(page.get_by_role("searchbox")).to_be_empty()
    page.locator("#upload").set_input_files(tmp_path / "my notes.txt")
    expect(page.get_by_role("alert")).to_contain_text("'my notes.txt'")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    page.go_back()
    expect(page.get_by_role("status")).to_contain_text("my photo.png")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("Choose “my photo.png” again")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("yellow")


def test_slow_answers_and_lost_files(page, root):
    held = []
    page.route(re.compile(r"api/(search\?q=red|video\?id=steps)"), lambda route: held.append(route))
    with page.expect_request("**/api/search?*"):
        page.goto("/#q=red")
    expect(page.locator(".ghost")).to_have_count(8)
    held.pop().abort()
    expect(page.get_by_role("alert")).to_have_text("The server cannot be reached.")
    page.goto("/#q=yellow")
    with page.expect_request("**/api/video?*"):
        page.locator(".card a").first.click()
    page.goto("/#q=purple")
    held.pop().continue_()
    expect(page.get_by_role("status")).to_contain_text("purple")
    expect(page.locator("#watch")).to_be_hidden()
    page.goto("/#watch=moved.mp4")
    expect(page.get_by_role("alert")).to_contain_text(f"Cannot open '{root / 'in' / 'moved.mp4'}'")
    expect(page.get_by_role("alert")).to_contain_text("reelseek extract")


def test_nothing_overflows_at_320_pixels(page):
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto("/#q=purple&folder=trips")
    page.locator(".pick").check()
    assert fits(page)
    page.locator(".card a").click()
    expect(page.locator("#actions")).to_be_visible()
    assert fits(page)
