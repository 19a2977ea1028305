"""Drives a stock Firefox through WebDriver BiDi. Playwright needs its own build, or commands that the ESR lacks."""

import itertools
import json
import re
import shutil
import subprocess
from contextlib import closing, contextmanager

import websocket
from driver import TIMEOUT_MS, wait_until

FIREFOX_PATH = next(filter(None, map(shutil.which, ("firefox-esr", "firefox"))), None)


@contextmanager
def open_firefox_tab(directory):
    """The profile is in `directory`, and downloads are saved there."""
    (profile := directory / "profile").mkdir()
    preferences = {"browser.download.folderList": 2, "browser.download.dir": str(directory)}
    preferences |= {"browser.download.alwaysOpenPanel": False}
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in preferences.items())
    (profile / "user.js").write_text("\n".join(lines))
    command = [FIREFOX_PATH, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with (log := directory / "firefox.log").open("w") as file, subprocess.Popen(command, stderr=file) as process:
        try:
            wait_until(lambda: "ws://" in log.read_text())
            url = re.search(r"ws://\S+", log.read_text())[0]
            with closing(
                websocket.create_connection(f"{url}/session", TIMEOUT_MS / 1000, suppress_origin=True)
            ) as link:
                yield FirefoxTab(link)
        finally:
            process.terminate()


class FirefoxTab:
    """A page that records its script errors in `errors`."""

    def __init__(self, connection):
        self._connection, self._ids, self.errors = connection, itertools.count(), []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])
        self._context = self.send("browsingContext.create", type="tab")["context"]
        self.send("browsingContext.setViewport", context=self._context, viewport={"width": 1280, "height": 900})

    def send(self, method, **parameters):
        self._connection.send(
            json.dumps({"id": (request_id := next(self._ids)), "method": method, "params": parameters})
        )
        while (message := json.loads(self._connection.recv())).get("id") != request_id:
            if message["params"].get("level") == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def navigate(self, url):
        self.send("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate(self, expression):
        arguments = {"expression": f"JSON.stringify({expression} ?? null)", "awaitPromise": False}
        reply = self.send("script.evaluate", target={"context": self._context}, **arguments)
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def wait_for_element(self, selector, text=""):
        """Return a JavaScript expression for the first element that matches `selector` and contains `text`."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        expression = f"{elements}.find((element) => element.textContent.includes({json.dumps(text)}))"
        wait_until(lambda: self.evaluate(f"!!{expression}"))
        return expression

    def drag(self, selector, points, text=""):
        """Press at the first of `points`, which are fractions of the element's size, and release at the last."""
        element = self.wait_for_element(selector, text)
        box = self.evaluate(f"({element}.scrollIntoView({{block: 'center'}}), {element}.getBoundingClientRect())")
        first, *rest = (
            {"type": "pointerMove", "x": round(box["x"] + x * box["width"]), "y": round(box["y"] + y * box["height"])}
            for x, y in points
        )
        actions = [first, {"type": "pointerDown", "button": 0}, *rest, {"type": "pointerUp", "button": 0}]
        self._perform_actions("pointer", actions)

    def click(self, selector, text=""):
        self.drag(selector, [(0.5, 0.5)], text)

    def type_into(self, selector, label, text):
        """Focus the input or menu in the control `label`, type `text` over its content, and press Enter."""
        control = f"{self.wait_for_element(f'{selector} .widget-inline-hbox', label)}.querySelector('input, select')"
        self.evaluate(f"({control}.focus(), {control}.select?.())")
        keys = [{"type": event, "value": key} for key in f"{text}\ue007" for event in ("keyDown", "keyUp")]
        self._perform_actions("key", keys)

    def _perform_actions(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self.send("input.performActions", context=self._context, actions=[source])
