import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def outside():
    """The folder of published data that the project may read but not ship."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data" / "outside"
    if not folder.is_dir():
        pytest.skip("the data in ../shared/data/outside are absent")
    return folder


def pytest_runtest_setup(item):
    """A test marked with a language skips without it, unless BAYES_PPL_LANGUAGES says that all are there."""
    present = {"numpyro": find_spec("numpyro"), "stan": find_spec("cmdstanpy") and os.environ.get("CMDSTAN")}
    for language in (mark.name for mark in item.iter_markers() if mark.name in present):
        if not present[language]:
            missing = pytest.fail if os.environ.get("BAYES_PPL_LANGUAGES") else pytest.skip
            missing(f"{language} is not installed; see docs/backends.md")


@pytest.fixture(scope="module")
def chromium():
    """Headless Chromium: the program that BAYES_PPL_CHROMIUM names, or else one on PATH."""
    from playwright.sync_api import sync_playwright

    chosen = os.environ.get("BAYES_PPL_CHROMIUM")
    names = [chosen] if chosen else ["chromium", "chromium-browser", "google-chrome"]
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        missing = pytest.fail if chosen or os.environ.get("CI") == "true" else pytest.skip
        missing(f"no browser was found as {' or '.join(names)}; install Chromium or set BAYES_PPL_CHROMIUM")
    # Playwright runs an event loop in this thread while it is open, so it closes with each test module.
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


class Visitor:
    """Opens pages offline, and notes every error, dialog and request for anything but those pages."""

    def __init__(self, browser, folder):
        self.context = browser.new_context(offline=True)
        self.folder = folder
        self.opened = set()
        self.problems = []

    def __call__(self, source, width=1280):
        """Return a Playwright page that shows ``source``: a path, or HTML."""
        if isinstance(source, str):
            path = self.folder / f"page-{len(self.opened)}.html"
            path.write_text(source, encoding="utf-8")
            source = path
        address = source.resolve().as_uri()
        self.opened.add(address)
        page = self.context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", self._console)
        page.on("request", self._request)
        page.on("pageerror", lambda error: self.problems.append(f"script error: {error}"))
        page.on("dialog", lambda dialog: (self.problems.append("a dialog opened"), dialog.dismiss()))
        page.goto(address)
        if page.evaluate("document.documentElement.scrollWidth") > width:
            self.problems.append(f"the page is wider than a window of {width} pixels")
        return page

    def _console(self, message):
        if message.type in {"error", "warning"}:
            self.problems.append(f"console {message.type}: {message.text}")

    def _request(self, request):
        if request.url not in self.opened and not request.url.startswith("data:"):
            self.problems.append(f"request for {request.url}")


@pytest.fixture
def browse(chromium, tmp_path):
    """``browse(html_or_path, width=1280)`` opens a page; the test fails on any problem that it shows."""
    visitor = Visitor(chromium, tmp_path)
    yield visitor
    visitor.context.close()
    assert visitor.problems == []
