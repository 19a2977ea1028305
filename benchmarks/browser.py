"""Measures the served dashboard's latency in Chromium.

    python benchmarks/browser.py

The first view is timed from opening the URL, which the server prints once its preheated kernel has built the page.
Latency is the time from the input event to the frame after the DOM changed. REDDIT-BINARY and COLLAB are measured when
GRAPHCL_DATA is set. Headless Chromium draws WebGL on the CPU, so a real screen shows 50,000 points faster.
"""

import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measurement import print_header, print_row

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "browser"))
from driver import BrowserTab, Server, launch_chromium

SETTLE_TIME_MS = 12_000  # in which the server preheats its next kernel
LATENCY_SCRIPT = """(target, event) => {
    window.latency = new Promise((resolve) => addEventListener(event, ({timeStamp}) => {
        const observer = new MutationObserver(() => {
            observer.disconnect();
            requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - timeStamp)));
        });
        observer.observe(target, {childList: true, subtree: true});
    }, {capture: true, once: true}));
    window.latency = Promise.race([window.latency, new Promise((resolve) => setTimeout(resolve, 5000, null))]);
}"""
FIRST_VIEW_SCRIPT = """() => {
    const page = document.getElementById("gcl-preview")?.contentDocument ?? document;
    return page.querySelectorAll(".gcl-explorer .gcl-drawing svg").length >= 3;
}"""
FRAME_TIMES_SCRIPT = """() => {
    window.frameTimes = [];
    const record = (time) => (window.frameTimes.push(time), requestAnimationFrame(record));
    requestAnimationFrame(record);
}"""


def measure_latency(target, event, action):
    """Return milliseconds, or infinity if `target` did not change."""
    target.evaluate(LATENCY_SCRIPT, event)
    action()
    time.sleep(0.1)  # a call to the driver would compete with the page for the cores
    return target.page.evaluate("window.latency") or float("inf")


def print_metric(label, values, unit, goal=None):
    print_row(label, f"{statistics.median(np.atleast_1d(values)):,.{unit == 's':d}f} {unit}", goal and f"{goal} {unit}")


def write_random_graphs(directory, name, count, nodes):
    """Rings with chords, as a TUDataset; the label is the fraction of chords."""
    rng, directory = np.random.default_rng(0), directory / name
    labels, first = rng.integers(3, size=count), np.repeat(np.arange(count) * nodes, nodes)
    node_indices = np.tile(np.arange(nodes), count)
    ring, chords = (
        np.column_stack([node_indices, to]) + first[:, None]
        for to in ((node_indices + 1) % nodes, rng.integers(nodes, size=len(node_indices)))
    )
    edges = np.vstack([ring, chords[rng.random(len(node_indices)) < np.repeat(labels + 1, nodes) / 3]])
    tables = {
        "A": edges + 1,
        "graph_indicator": first // nodes + 1,
        "graph_labels": labels,
        "node_labels": rng.integers(4, size=len(node_indices)),
    }
    directory.mkdir()
    for part, table in tables.items():
        np.savetxt(directory / f"{name}_{part}.txt", table, "%d", ",")


def load_data(tab, name):
    tab["dashboard"].fill_field("Or a name, file or folder", name)
    tab["summary"].expect_text(f"{name}:")


def wait_until_idle(tab):
    tab["explorer"].expect_text("It is right on")
    tab["embedding_map"].expect_text("UMAP of")
    tab.page.wait_for_timeout(SETTLE_TIME_MS)


def print_first_render(browser, server, condition=""):
    tab, start = BrowserTab(browser), time.perf_counter()
    tab.page.goto(server.url, wait_until="commit")
    tab.page.wait_for_function(FIRST_VIEW_SCRIPT)
    print_metric(f"First view{condition}", time.perf_counter() - start, "s", 3)
    tab["explorer"].find(".gcl-drawing svg").nth(2).wait_for()
    print_metric(f"Its controls respond{condition}", time.perf_counter() - start, "s")
    return tab


def measure_reload(tab):
    start = time.perf_counter()
    tab.page.reload(wait_until="commit")
    tab["explorer"].find(".gcl-drawing svg").nth(2).wait_for()
    return time.perf_counter() - start


def measure_slider_latencies(tab):
    explorer = tab["explorer"]
    explorer.get_control("Strength").locator(".noUi-handle").focus()
    drawing, latencies = explorer.find(".gcl-drawing").nth(1), []
    for key in ["ArrowRight"] * 20 + ["ArrowLeft"] * 20:
        latencies.append(measure_latency(drawing, "keydown", lambda key=key: tab.page.keyboard.down(key)))
        tab.page.keyboard.up(key)
    return latencies


def print_slider_latencies(tab, name):
    print_metric(f"Slider to paint, {name}", measure_slider_latencies(tab), "ms", 30)
    tab["trainer"].fill_field("Epochs", 1000)
    tab["trainer"].click_button("Play")
    tab["trainer"].expect_text(re.compile("Running .* loss"))
    print_metric(f"Slider to paint while training, {name}", measure_slider_latencies(tab), "ms", 50)
    start = time.perf_counter()
    tab["trainer"].click_button("Stop")
    tab["trainer"].find("text=Stopped").wait_for()
    print_metric(f"Stop, {name}", time.perf_counter() - start, "s", 1)
    tab["trainer"].find(".gcl-verdict").wait_for()


def measure_hover_latencies(tab):
    embedding_map, latencies = tab["embedding_map"], []
    points = embedding_map.get_plot("map").evaluate(
        "plot => Array.from({length: 30}, (_, i) => ['x', 'y'].map((axis) => plot._fullData[i % 3][axis][i]))"
    )
    for point in points:
        pixel = embedding_map.to_pixel("map", *point)
        tab.page.wait_for_timeout(150)
        latencies.append(
            measure_latency(
                embedding_map.find(".gcl-drawing"), "mousemove", lambda pixel=pixel: tab.page.mouse.move(*pixel)
            )
        )
    return latencies


def measure_pan_frame_times(tab):
    embedding_map, mouse = tab["embedding_map"], tab.page.mouse
    embedding_map.find('.modebar-btn[data-val="pan"]').first.click()
    left, top = embedding_map.to_pixel("map", 0, 0)
    mouse.move(left, top)
    mouse.down()
    tab.page.evaluate(FRAME_TIMES_SCRIPT)
    mouse.move(left + 120, top + 40, steps=40)
    times = tab.page.evaluate("window.frameTimes")
    mouse.up()
    return np.diff(times)


def print_largest_graph_latencies(tab, name):
    import graphcl_lab as lab

    graphs, explorer = lab.load(name), tab["explorer"]
    load_data(tab, name)
    wait_until_idle(tab)
    field = explorer.get_control("Graph").locator("input")
    for index in dict.fromkeys([graphs.sizes.argmax(), graphs.edge_counts.argmax()]):
        field.fill(str(index))
        latency = measure_latency(explorer.find(".gcl-drawing").nth(2), "keydown", lambda: field.press("Enter"))
        print_metric(
            f"Draw {name} graph {index} ({graphs.sizes[index]:,} nodes, {graphs.edge_counts[index]:,} edges)",
            latency,
            "ms",
            1000,
        )
        tab.page.wait_for_timeout(2000)


def main(directory):
    write_random_graphs(directory, "HUNDRED", 1000, 100)
    write_random_graphs(directory, "MANY", 50_000, 12)
    print_header("Event", "Time", "Goal")
    with launch_chromium() as browser:
        with Server(directory, "dashboard", preheat=True, NUMBA_CACHE_DIR=str(directory / "numba")) as server:
            print_first_render(browser, server, ", with nothing ever compiled").close()
        start = time.perf_counter()
        with Server(directory, "dashboard", preheat=True) as server:
            print_metric("Start of the server, until it prints its URL", time.perf_counter() - start, "s")
            tab = print_first_render(browser, server)
            wait_until_idle(tab)
            print_metric("The controls respond after a reload", measure_reload(tab), "s")
            wait_until_idle(tab)
            print_slider_latencies(tab, "digits")
            print_metric("Hover to drawing, digits", measure_hover_latencies(tab), "ms", 100)

            load_data(tab, "HUNDRED")
            wait_until_idle(tab)
            print_metric("Hover to drawing, 100 nodes", measure_hover_latencies(tab), "ms", 100)
            print_slider_latencies(tab, "100 nodes")

            load_data(tab, "MANY")
            wait_until_idle(tab)
            print_metric("Hover to drawing, 50,000 points", measure_hover_latencies(tab), "ms", 100)
            print_metric("A frame while panning 50,000 points", measure_pan_frame_times(tab), "ms")
            for name in ("REDDIT-BINARY", "COLLAB") if os.environ.get("GRAPHCL_DATA") else ():
                print_largest_graph_latencies(tab, name)
            assert not tab.errors, tab.errors


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
