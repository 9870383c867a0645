"""The Compare screen."""

import re

import pytest
from playwright.sync_api import expect
from toy import COLOURS, colour_video, flat, write
from using import STEPS, drop, fits, press

from reelseek import Collection


def test_a_difference_shows_its_own_step(page):
    page.goto("/")
    page.get_by_role("link", name="Compare").click()
    page.get_by_role("combobox", name="Reference").fill("STEPS")
    page.get_by_role("combobox", name="Attempt").fill("nothing")
    page.keyboard.press("Enter")
    expect(page.locator("#attempt").get_by_role("alert")).to_contain_text("not in the store: nothing")
    page.get_by_role("combobox", name="Attempt").fill("skips")
    press(page, "Compare")
    expect(page.locator("#verdict h2")).to_contain_text("Different procedure")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.locator("#player-a .under")).to_contain_text("steps.mp4")
    first = page.locator("#differences button").first
    expect(first).to_contain_text(re.compile("Missing.*reference 0:02–"))
    expect(first.locator("img").first).not_to_have_js_property("naturalWidth", 0)
    first.click()
    assert page.evaluate("watching.colour('#player-a')") == pytest.approx(COLOURS["yellow"], abs=30)
    press(page, "Report")
    expect(page.frame_locator("#report-page").locator("body")).to_contain_text("skips.mp4")


def test_a_procedure_from_several_takes_with_marked_steps_and_files_from_disk(page, tmp_path):
    def take(name, *steps):
        return write(tmp_path / name, [flat(colour) for colour in steps for _ in range(15)], 5, "mpeg4")

    page.goto("/#compare&a=steps.mp4")
    page.locator("#marking summary").click()
    for number, name in enumerate(("wet", "soap", "scrub", "rinse"), 1):
        page.get_by_label("End", exact=True).fill(str(2 * number))
        page.get_by_label("Step's name").fill(name)
        page.keyboard.press("Enter")
    expect(page.locator("#marked li").nth(1)).to_contain_text("soap0:02–0:04")
    press(page, "Add another take")
    (tmp_path / "notes.txt").write_text("words")
    page.locator("#takes input[type=file]").last.set_input_files(tmp_path / "notes.txt")
    expect(page.locator(".take").nth(1).get_by_role("alert")).to_contain_text("'notes.txt'")
    page.locator("#takes input[type=file]").last.set_input_files(take("second take.avi", *STEPS))
    drop(page, "#attempt", take("mine.avi", "green", "blue", "white"))
    assert page.evaluate("watching.colour('#player-b')") == pytest.approx(COLOURS["green"], abs=30)
    press(page, "Compare")
    expect(page.locator("#checklist li")).to_contain_text(["Donewet", "soap", "Donescrub", "Donerinse"])
    expect(page.locator("#checklist .done")).to_have_count(3)
    page.locator("#checklist button").nth(2).click()
    for holder in ("#player-a", "#player-b"):
        assert page.evaluate(f"watching.colour('{holder}')") == pytest.approx(COLOURS["blue"], abs=30)
    page.set_viewport_size({"width": 320, "height": 640})
    assert fits(page)


def test_a_saved_procedure_is_chosen(page, root):
    Collection(root / "store", device="cpu").learn_procedure("wash", ["steps.mp4"])
    page.goto("/#compare&b=skips.mp4")
    page.get_by_label("Procedure").select_option("wash")
    press(page, "Compare")
    expect(page.locator("#verdict h2")).to_contain_text("of 4 steps done")
    expect(page.locator("#player-a .under")).to_contain_text("steps.mp4")


def test_a_reference_that_is_not_stored_says_how_to_play_it(page, root, tmp_path):
    Collection(root / "store", device="cpu").learn_procedure("aside", colour_video(tmp_path / "first.mp4", *STEPS))
    page.goto("/#compare&procedure=aside&b=skips.mp4")
    expect(page.locator("#player-a")).to_contain_text("“first.mp4” is not in the store. Add it with reelseek extract")


def test_a_model_is_chosen(page):
    page.route("**/api/procedures*", lambda route: route.fulfill(json={"procedures": [], "models": ["deleted"]}))
    page.goto("/#compare&a=steps.mp4&b=steps.mp4")
    expect(page.locator("#verdict h2")).to_be_visible()
    page.get_by_label("Model").select_option("deleted")
    expect(page.locator("#verdict")).to_be_empty()
    press(page, "Compare")
    expect(page.locator("#compare-error")).to_contain_text("No model 'deleted'")
