"""Starts the lab's servers and simulates user input on their pages. The benchmark and the screenshots use it too."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import psutil
from playwright.sync_api import expect, sync_playwright

CHROMIUM_PATH = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
TIMEOUT_MS = 120_000
INJECTION = "<img src=x onerror=alert(1)>"


class Server:
    def __init__(self, directory, *arguments, port=0, preheat=False, **environment):
        """Without `preheat`, a dashboard keeps no spare kernel, whose start would cost every test module seconds."""
        isolation = {
            name: str(directory / name.lower()) for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
        }
        self.run_directory = directory / "runs"
        isolation |= {"GRAPHCL_RUNS": str(self.run_directory), "GRAPHCL_CACHE": str(directory / "cache")}
        command = [sys.executable, "-m", "graphcl_lab.cli", *map(str, arguments), "--no-browser", "--port", str(port)]
        command += ["--no-preheat"] * (arguments[0] == "dashboard" and not preheat)
        environment = os.environ | isolation | environment
        self.process = subprocess.Popen(command, cwd=directory, env=environment, stdout=subprocess.PIPE, text=True)
        self.url = re.search(r"http://\S+", self.process.stdout.readline())[0]
        self.base_url = self.url.partition("?token=")[0]

    def list_descendants(self, substring=""):
        """Return the running descendant processes whose command line contains `substring`."""
        matches = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            try:
                matches += [child] if (command := " ".join(child.cmdline())) and substring in command else []
            except psutil.Error:  # the process has just exited
                continue
        return matches

    def __enter__(self):
        return self

    def __exit__(self, *_):
        descendants = self.list_descendants()
        self.process.terminate()
        self.process.communicate(timeout=60)
        running = psutil.wait_procs(descendants, timeout=5)[1]
        leaked = [child for child in running if child.status() != psutil.STATUS_ZOMBIE]
        for child in leaked:
            child.kill()
        assert not leaked, f"The server leaked processes: {leaked}"


@contextmanager
def launch_chromium():
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=["--enable-unsafe-swiftshader"])


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_MS / 1000
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


class BrowserTab:
    """A page that records script errors, dialogs and requests to external hosts in `errors`."""

    def __init__(self, browser, url=None, height=900):
        context = browser.new_context(
            viewport={"width": 1280, "height": height}, permissions=["clipboard-read", "clipboard-write"]
        )
        self.page, self.errors = context.new_page(), []
        self.page.set_default_timeout(TIMEOUT_MS)
        self.page.on("pageerror", lambda error: self.errors.append(f"{error} {error.stack}"))
        self.page.on(
            "console", lambda entry: entry.type == "error" and self.errors.append(f"{entry.text} {entry.location}")
        )
        self.page.on("dialog", self._handle_dialog)
        self.page.on("request", self._check_host)
        if url:
            self.page.goto(url)

    def _handle_dialog(self, dialog):
        if dialog.type != "beforeunload":
            self.errors.append(f"{dialog.type}: {dialog.message}")
        dialog.accept()

    def _check_host(self, request):
        url = urlsplit(request.url)
        if url.scheme in ("http", "https") and url.hostname != "127.0.0.1":
            self.errors.append(f"Requested {request.url}")

    def __getitem__(self, name):
        return InstrumentLocator(self.page, self.page.locator(f".gcl-{name}").first)

    def open_instrument(self, title):
        self.page.get_by_role("navigation", name="Instruments").get_by_role("button", name=title).click()

    def close(self):
        """Navigate away first, which makes Voila shut down the kernel."""
        self.page.goto("about:blank")
        self.page.context.close()


class InstrumentLocator:
    def __init__(self, page, root):
        self.page, self.root = page, root

    def find(self, selector):
        return self.root.locator(selector)

    def expect_text(self, text):
        expect(self.root).to_contain_text(text)

    def get_button(self, name):
        return self.root.get_by_role("button", name=name, exact=True).first

    def click_button(self, name):
        self.get_button(name).click()

    def get_control(self, label, nth=0):
        label_locator = self.page.locator("label", has_text=re.compile(f"^{re.escape(label)}$"))
        return self.find(".widget-inline-hbox:visible").filter(has=label_locator).nth(nth)

    def select_option(self, label, text, nth=0):
        """Select the first option that starts with `text`."""
        menu = self.get_control(label, nth).locator("select")
        menu.select_option(menu.locator(f'option[value^="{text}"]').first.get_attribute("value"))

    def fill_field(self, label, text):
        field = self.get_control(label).locator("input")
        field.fill(str(text))
        field.press("Enter")
        field.blur()

    def drag_slider(self, label, fraction, nth=0):
        """Drag the handle to `fraction` of the track's length."""
        control = self.get_control(label, nth)
        handle = control.locator(".noUi-handle")
        for _ in range(5):  # JupyterLab may still be scrolling, which moves the handle away from the pointer
            handle.hover()
            self.page.mouse.down()
            if "noUi-active" in handle.get_attribute("class"):
                break
            self.page.mouse.up()
        track = control.locator(".noUi-base").bounding_box()
        self.page.mouse.move(track["x"] + fraction * track["width"], track["y"] + track["height"] / 2, steps=3)
        self.page.mouse.up()

    def get_plot(self, name):
        plot = self.find(f'[data-figure="{name}"].js-plotly-plot')
        plot.evaluate("plot => plot.scrollIntoView({block: 'center', behavior: 'instant'})")
        return plot

    def wait_for_plot(self, name, condition):
        """Wait until `condition` is true: a JavaScript expression in which `plot` is the figure's element."""
        self.page.wait_for_function(
            f"plot => plot._fullLayout && ({condition})", arg=self.get_plot(name).element_handle()
        )

    def to_pixel(self, name, x, y):
        """Convert the data coordinates of figure `name` to viewport coordinates."""
        return self.get_plot(name).evaluate(
            """(plot, [x, y]) => {
                const box = plot.getBoundingClientRect(), {xaxis, yaxis} = plot._fullLayout;
                return [box.x + xaxis._offset + xaxis.l2p(x), box.y + yaxis._offset + yaxis.l2p(y)];
            }""",
            [x, y],
        )

    def move_to_point(self, name, x, y, click=False):
        left, top = self.to_pixel(name, x, y)
        self.page.mouse.move(left - 1, top)
        self.page.wait_for_timeout(80)  # plotly samples the pointer every 50 ms
        self.page.mouse.move(left, top)
        self.page.wait_for_timeout(80)
        if click:
            self.page.mouse.click(left, top)

    def drag_lasso(self, name, corners):
        (first, *rest), mouse = [self.to_pixel(name, x, y) for x, y in corners], self.page.mouse
        mouse.move(*first)
        mouse.down()
        for corner in (*rest, first):
            mouse.move(*corner, steps=2)
        mouse.up()

    def download_file(self, name):
        with self.page.expect_download() as event:
            self.click_button(name)
        return event.value.path()
