"""Chromium and Firefox behind the few commands that both take."""

import base64
import itertools
import json
import os
import shutil
import subprocess
import time

import pytest
from websockets.sync.client import connect

PATIENCE = 120


class Tab:
    """A subclass gives ``visit``, ``run``, ``resize``, ``back``, ``reload`` and ``pdf``."""

    def reach(self, ending):
        """Wait until a page whose address ends so has loaded."""
        deadline = time.monotonic() + PATIENCE
        while not self.arrived(f"location.href.endsWith('{ending}') && document.readyState == 'complete'"):
            assert time.monotonic() < deadline, f"{ending} never loaded"
            time.sleep(0.05)

    def arrived(self, condition):
        try:
            return self.run(condition)
        except Exception:  # The last page went while it was being asked.
            return False


class Chromium(Tab):
    def __init__(self, page):
        self.page = page
        self.visit, self.run, self.back, self.reload = page.goto, page.evaluate, page.go_back, page.reload

    def resize(self, width):
        self.page.set_viewport_size({"width": width, "height": 800})

    def pdf(self):
        return self.page.pdf(margin=dict.fromkeys(("top", "right", "bottom", "left"), "1cm"))


class Firefox(Tab):
    """Spoken to in WebDriver BiDi, as Playwright drives only its own build of Firefox."""

    def __init__(self, socket):
        self.socket, self.ids = socket, itertools.count()
        self.send("session.new", capabilities={})
        self.context = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        self.socket.send(json.dumps({"id": next(self.ids), "method": method, "params": params}))
        reply = json.loads(self.socket.recv(PATIENCE))
        assert reply["type"] == "success", reply
        return reply["result"]

    def tell(self, command, **params):
        return self.send(f"browsingContext.{command}", context=self.context, **params)

    def visit(self, address):
        self.tell("navigate", url=address, wait="complete")

    def run(self, expression):
        script = {
            "expression": f"JSON.stringify(({expression}) ?? null)",
            "target": {"context": self.context},
        }
        reply = self.send("script.evaluate", **script, awaitPromise=False, userActivation=True)
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def resize(self, width):
        self.tell("setViewport", viewport={"width": width, "height": 800})

    def back(self):
        self.tell("traverseHistory", delta=-1)

    def reload(self):
        self.tell("reload", wait="complete")

    def pdf(self):
        return base64.b64decode(self.tell("print", shrinkToFit=False)["data"])


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Firefox is not installed")
    profile = tmp_path_factory.mktemp("firefox")
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen([*command, "--offline"], stderr=subprocess.PIPE, text=True) as browser:
        try:
            address = next(line.split()[-1] for line in browser.stderr if "BiDi listening on" in line)
            with connect(f"{address}/session", proxy=None, max_size=None, open_timeout=PATIENCE) as socket:
                yield Firefox(socket)
        finally:
            browser.terminate()


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def tab(request):
    """A tab of each browser in turn."""
    browser = request.getfixturevalue(request.param)
    return Chromium(browser.new_page(offline=True)) if request.param == "chromium" else browser
