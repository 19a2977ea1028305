"""Converts images to SLIC superpixels. Import it lazily: it imports scikit-image. Like `smiles`, it omits torch."""

import io

import numpy as np
from PIL import Image, ImageOps
from skimage.segmentation import slic

MAX_SIDE = 128  # pixels; a higher resolution would not change about 100 superpixels
THUMBNAIL_SIZE = (32, 32)
NEIGHBOR_COUNT = 8
COMPACTNESS = 0.4


def _decode_image(source: bytes | np.ndarray) -> Image.Image:
    """Return an RGB image with its EXIF orientation applied, composited on white if it has transparency."""
    image = Image.open(io.BytesIO(source)) if isinstance(source, bytes) else Image.fromarray(source)
    image.draft(None, (2 * MAX_SIDE, 2 * MAX_SIDE))
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # 16 bits, which Pillow would clip
        image = Image.fromarray((np.asarray(image) // 257).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    return image


def _build_graph(pixels: np.ndarray, segments: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each superpixel's mean red, green, blue, x and y, and the edges to its NEIGHBOR_COUNT nearest."""
    regions = slic(pixels, segments, compactness=COMPACTNESS, convert2lab=False, start_label=0)
    regions = np.unique(regions, return_inverse=True)[1].ravel()
    (height, width, _), (row, column) = pixels.shape, np.indices(pixels.shape[:2])
    planes = [*(pixels.reshape(-1, 3).T / 255), (2 * column + 1) / width - 1, 1 - (2 * row + 1) / height]
    means = np.column_stack([np.bincount(regions, np.ravel(plane)) for plane in planes]) / np.bincount(regions)[:, None]
    centers = means[:, 3] * width + 1j * means[:, 4] * height
    nearest = np.abs(centers[:, None] - centers).round(6).argsort(kind="stable")[:, 1 : NEIGHBOR_COUNT + 1]
    edges = np.column_stack([np.arange(len(means)).repeat(nearest.shape[1]), nearest.ravel()])
    return means.astype(np.float32), edges.astype(np.int16)


def convert_images(sources: tuple[bytes | np.ndarray, ...], segments: int) -> list[tuple[np.ndarray, ...] | str]:
    """Return the node features, edges and thumbnail of each image, or an error message."""
    results: list[tuple[np.ndarray, ...] | str] = []
    for source in sources:
        try:
            image = _decode_image(source)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            results.append("not an image" if isinstance(error, Image.UnidentifiedImageError) else str(error))
            continue
        results.append((*_build_graph(np.asarray(image), segments), np.asarray(image.resize(THUMBNAIL_SIZE))))
    return results
