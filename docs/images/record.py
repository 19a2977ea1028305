"""Records the README's animation: python docs/images/record.py DIRECTORY. DIRECTORY/runs caches the runs."""

import io
import sys
from pathlib import Path

from PIL import Image
from take import IMAGE_DIRECTORY, BrowserTab, Server, expect, launch_chromium, reduce_colors

SIZE = (960, 675)
PAUSE_MS = 1800


def record_frames(tab):
    """Yield a screenshot and its duration in milliseconds for each frame."""
    explorer, trainer, embedding_map, heatmap = (
        tab[name] for name in ("explorer", "trainer", "embedding_map", "heatmap")
    )

    def capture(duration):
        tab.page.wait_for_timeout(500)
        return Image.open(io.BytesIO(tab.page.screenshot())).convert("RGB").resize(SIZE, Image.LANCZOS), duration

    def scroll_to(instrument):
        instrument.root.evaluate("element => element.scrollIntoView()")
        tab.page.wait_for_timeout(1500)

    explorer.fill_field("Graph", 7)
    explorer.expect_text("It is right on")
    yield capture(PAUSE_MS)
    for strength in (0.25, 0.35, 0.45, 0.55, 0.45, 0.35, 0.25, 0.15):
        explorer.drag_slider("Strength", strength)
        yield capture(250)
    trainer.fill_field("Epochs", 8)
    for epoch in range(1, 9):
        trainer.click_button("Step")
        trainer.expect_text(f"epoch {epoch} of 8")
        trainer.expect_text("noise" if epoch == 8 else "Paused")
        scroll_to(trainer)
        yield capture(PAUSE_MS if epoch == 8 else 350)
    scroll_to(embedding_map)
    for epoch in (0, 1, 2, 4, 8):
        embedding_map.drag_slider("Epoch", epoch / 8)
        embedding_map.expect_text(f"UMAP of Run 1, epoch {epoch}" if epoch else "UMAP of Run 1, before training")
        yield capture(PAUSE_MS if epoch == 8 else 600)
    heatmap.click_button("Run the pairs")
    expect(heatmap.root).to_contain_text("Finished", timeout=3_600_000)
    scroll_to(heatmap)
    yield capture(2 * PAUSE_MS)


def main(directory):
    directory.mkdir(parents=True, exist_ok=True)
    with Server(directory, "dashboard") as server, launch_chromium() as browser:
        frames, durations = zip(*record_frames(BrowserTab(browser, server.url)), strict=True)
    first, *others = map(reduce_colors, frames)
    first.save(IMAGE_DIRECTORY / "dashboard.gif", save_all=True, append_images=others, duration=durations, loop=0)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
