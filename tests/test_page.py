"""The page in real browsers, against a real server on loopback."""

import json
import re
from fractions import Fraction
from pathlib import Path
from zipfile import ZipFile

import browsers
import opentimelineio as otio
import pytest
from PIL import Image
from playwright.sync_api import expect
from sounding import numbers_in, sounding_video
from toy import COLOURS, COLOURS_FEATURE, colour_video, flat, write

from reelseek import Collection
from reelseek.benchmarks.processes import serving

MARKUP = "<img src=x onerror=document.title=1>&#.mp4"
LONG_NAME = "trips/2024/" + "a_very_long_name_" * 5 + "0042.mp4"
WATCHING = (Path(__file__).parent / "watching.js").read_text()
STEPS = ("green", "yellow", "blue", "white")


@pytest.fixture(scope="module")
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


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    with browsers.firefox(tmp_path_factory.mktemp("profile")) as client:
        yield client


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


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def downloaded(page, button):
    with page.expect_download() as download:
        press(page, button)
    return download.value


def drop(page, selector, path):
    files = page.evaluate_handle(
        """([name, bytes]) => {
            const files = new DataTransfer();
            files.items.add(new File([new Uint8Array(bytes)], name));
            return files;
        }""",
        [path.name, list(path.read_bytes())],
    )
    page.dispatch_event(selector, "drop", {"dataTransfer": files})


def fits(page):
    return page.evaluate("[document.documentElement, watch].every((box) => box.scrollWidth <= box.clientWidth)")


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


def test_more_like_this_goes_by_the_moment(page):
    page.goto("/#watch=steps.mp4&from=4&to=6")
    page.get_by_role("link", name="More like this").click()
    expect(page.get_by_role("status")).to_contain_text("steps.mp4, 0:04–0:06")
    expect(page.locator(".card").first).to_contain_text("many")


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


def test_a_model_is_chosen(page):
    page.route("**/api/procedures*", lambda route: route.fulfill(json={"procedures": [], "models": ["deleted"]}))
    page.goto("/#compare&a=steps.mp4&b=steps.mp4")
    expect(page.locator("#verdict h2")).to_be_visible()
    page.get_by_label("Model").select_option("deleted")
    expect(page.locator("#verdict")).to_be_empty()
    press(page, "Compare")
    expect(page.locator("#compare-error")).to_contain_text("No model 'deleted'")


def test_nothing_overflows_at_320_pixels(page):
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto("/#q=purple&folder=trips")
    page.locator(".pick").check()
    assert fits(page)
    page.locator(".card a").click()
    expect(page.locator("#actions")).to_be_visible()
    assert fits(page)


def test_a_token_is_asked_for_and_the_link_is_kept(page, root):
    with serving(root / "store", "--device=cpu", "--token=a+b/c d==&") as (port, _):
        page.goto(f"http://127.0.0.1:{port}/#q=yellow")
        for token, told in (("wrong", "not this server's token"), ("a+b/c d==&", "steps.mp4")):
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.locator("body")).to_contain_text(told, use_inner_text=True)
        assert page.url == f"http://127.0.0.1:{port}/#q=yellow"


def executed(page):
    # Swagger UI takes in what is entered a moment later.
    page.wait_for_timeout(700)
    press(page, "Execute")
    return page.locator(".live-responses-table")


def test_the_api_docs_can_try_an_upload(page, tmp_path):
    Image.fromarray(flat("yellow")).save(tmp_path / "yellow.png")
    page.goto("/docs")
    page.locator("[data-path='/api/search/upload']").click()
    page.locator("input[type=file]").set_input_files(tmp_path / "yellow.png")
    expect(executed(page)).to_contain_text("steps.mp4")


def test_the_api_docs_can_try_a_verification(page):
    page.goto("/docs")
    page.locator(".opblock-post [data-path='/api/verify']").click()
    page.locator("[data-param-name=reference]").get_by_role("button").click()
    page.locator("[data-param-name=reference] input").fill("steps.mp4")
    page.get_by_placeholder("attempt").fill("skips.mp4")
    expect(executed(page)).to_contain_text('"different"')
