"""What the site holds, and what a visitor does on it."""

from pathlib import Path

MARKUP = "<img src=x onerror=document.title=1>&#.mp4"
LONG_NAME = "trips/2024/" + "a_very_long_name_" * 5 + "0042.mp4"
WATCHING = (Path(__file__).parent / "watching.js").read_text()
STEPS = ("green", "yellow", "blue", "white")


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
