"""Real browsers that reach nothing but loopback."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from marionette_driver.marionette import Marionette
from playwright.sync_api import sync_playwright

from reelseek.benchmarks.processes import free_port


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {names[0]} on PATH")
    return found


@contextmanager
def chromium():
    path = program("chromium", "chromium-browser", "google-chrome")
    flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=[*flags, "--autoplay-policy=no-user-gesture-required"]
        )


@contextmanager
def firefox(profile):
    """Playwright drives only its own build of Firefox. Marionette is built into every one, and needs no driver."""
    port = free_port()
    preferences = {
        "marionette.port": port,
        "network.dns.disabled": True,
        "network.proxy.type": 0,
        "network.trr.mode": 5,
        "media.autoplay.default": 0,
    }
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in preferences.items()]
    (profile / "user.js").write_text("\n".join(lines))
    command = [program("firefox-esr", "firefox"), "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            client = Marionette("127.0.0.1", port, startup_timeout=120)
            client.start_session(timeout=120)
            client.timeout.script = 90
            yield client
            client.delete_session()
        finally:
            process.terminate()
