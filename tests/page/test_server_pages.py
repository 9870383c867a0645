"""Signing in, and the API's own page."""

from PIL import Image
from playwright.sync_api import expect
from toy import flat
from using import press

from reelseek.benchmarks.processes import serving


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
