"""The system's Chromium, headless, and able to reach one loopback server at most."""

import os
import shutil
from contextlib import contextmanager

import pytest

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def browser_page(server=None, width=1280, height=900):
    """A page whose `refused` lists the requests that were stopped. `server` is like http://127.0.0.1:5000."""
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")

    def guard(route):
        # MLflow's assistant panel could have the server look for a language model on another port.
        if server and route.request.url.startswith(f"{server}/") and "/mlflow/assistant/" not in route.request.url:
            return route.continue_()
        page.refused.append(route.request.url)
        return route.abort()

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=_QUIET) as browser:
        context = browser.new_context(viewport={"width": width, "height": height}, service_workers="block")
        context.route("**/*", guard)
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.refused = []
        yield page
