"""Takes the manual's screenshots: python docs/images/take.py DIRECTORY. DIRECTORY/runs caches the runs."""

import io
import sys
from pathlib import Path

from PIL import Image

IMAGE_DIRECTORY = Path(__file__).parent
sys.path.insert(0, str(IMAGE_DIRECTORY.parents[1] / "tests" / "browser"))
from driver import BrowserTab, Server, expect, launch_chromium  # noqa: E402

IMAGE_NAMES = {"explorer": "views", "trainer": "training", "embedding_map": "map", "heatmap": "pairs", "loss": "loss"}


def reduce_colors(image):
    return image.quantize(255, Image.MAXCOVERAGE, kmeans=20_000, dither=Image.NONE)


def save_image(image, name, width):
    image = image.convert("RGB").resize((width, image.height * width // image.width), Image.LANCZOS)
    reduce_colors(image).save(IMAGE_DIRECTORY / f"{name}.png", optimize=True)


def take_screenshot(tab, name):
    tab.page.mouse.move(0, 0)
    tab.page.evaluate("document.activeElement.blur()")
    tab.page.wait_for_timeout(1500)
    return Image.open(io.BytesIO(tab[name].root.screenshot()))


def train_and_sweep(tab):
    trainer, heatmap = tab["trainer"], tab["heatmap"]
    tab["explorer"].fill_field("Graph", 7)
    heatmap.click_button("Run the pairs")
    expect(heatmap.root).to_contain_text("Finished", timeout=3_600_000)
    trainer.click_button("Play")
    tab["embedding_map"].expect_text("UMAP of Run 1, epoch 20")
    trainer.expect_text("noise")
    tab["embedding_map"].drag_lasso("map", [(-1.6, -0.2), (-0.4, -1), (0.4, -0.4), (0.3, 0.7), (-1, 0.9)])
    tab.open_instrument("Loss")
    tab["loss"].wait_for_plot("similarity-matrix", "plot.data.length > 0")
    tab["loss"].move_to_point("similarity-matrix", 1, 0, click=True)


def main(directory):
    directory.mkdir(parents=True, exist_ok=True)
    with Server(directory, "dashboard") as server, launch_chromium() as browser:
        tab = BrowserTab(browser, server.url, height=1200)
        train_and_sweep(tab)
        tab.page.add_style_tag(content=".gcl-header { position: static !important }")
        images = [take_screenshot(tab, name) for name in IMAGE_NAMES]
        for image, name in zip(images, IMAGE_NAMES.values(), strict=True):
            save_image(image, f"{name}-digits", 1100)
        for data in ("chembl", "communities"):
            tab["dashboard"].select_option("Data", data)
            tab["summary"].expect_text(data)
            save_image(take_screenshot(tab, "explorer"), f"views-{data}", 800)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
