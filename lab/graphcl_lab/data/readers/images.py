"""Reads images as superpixel graphs, from image files, an array or MNIST's IDX format."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from graphcl_core import Graphs
from graphcl_core.data import counts_to_ptr
from graphcl_lab.data.input_files import InputFile
from graphcl_lab.data.limits import check_limit
from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.data.parallel import map_chunks
from graphcl_lab.data.read_result import ReadLog, ReadResult

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
COLOR_FEATURE = "colour"
IDX_IMAGES_PATTERN = re.compile(r"images([-.])idx3-ubyte$")


def read_images(
    sources: Iterable[bytes | np.ndarray],
    names: Sequence[str],
    options: ReaderOptions,
    log: ReadLog,
    chunk_size: int = 50,
) -> tuple[Graphs, np.ndarray]:
    """Return the graphs, and a mask of the `sources` that could be decoded."""
    from graphcl_lab.data.readers.superpixels import convert_images

    check_limit(len(names), "graphs", "The set of images")
    check_limit(len(names) * options.segments, "nodes", "The set of superpixels", "Lower --segments.")
    convert = partial(convert_images, segments=options.segments)
    results = list(chain.from_iterable(map_chunks(convert, sources, len(names), chunk_size, "image")))
    is_valid = np.array([not isinstance(result, str) for result in results])
    for position in np.flatnonzero(~is_valid).tolist():
        log.add_skipped(names[position], str(results[position]), names[position], position)
    if not is_valid.any():
        raise ValueError(f"No image could be read. {names[0]}: {results[0]}.")
    nodes, edges, thumbnails = zip(*(result for result in results if not isinstance(result, str)), strict=True)
    sizes, means, pixels = np.array([len(part) for part in nodes]), np.concatenate(nodes), np.stack(thumbnails)
    starts = counts_to_ptr(sizes)[:-1].astype(np.int32).repeat([len(part) for part in edges])
    graphs = Graphs.from_edges(
        sizes,
        np.concatenate(edges) + starts[:, None],
        # Grayscale images also get three channels, so that one model accepts both kinds.
        node_features={COLOR_FEATURE: means[:, :3], "x": means[:, 3], "y": means[:, 4]},
        names=np.array(names, object)[is_valid],
        extras={"image": pixels[..., 0].copy() if (pixels == pixels[..., :1]).all() else pixels},
        info={"kind": "superpixels"},
    )
    log.add_note(f"Each image is about {options.segments} SLIC superpixels, each joined to its eight nearest")
    return graphs, is_valid


def read_array(images: np.ndarray, options: ReaderOptions) -> ReadResult:
    """`images` is [images, height, width], with 1, 3 or 4 channels on axis 1 or 3, in the range 0-255 or 0-1."""
    if images.ndim == 4 and images.shape[3] not in (1, 3, 4):
        images = np.moveaxis(images, 1, 3)
    images = images[..., 0] if images.shape[3:] == (1,) else images
    has_image_shape = images.ndim >= 3 and images.shape[3:] in ((), (3,), (4,))
    if not has_image_shape or not images.size or images.dtype.kind not in "biuf":
        raise ValueError(
            f"An array must hold matrices [graphs, n, n] or images [images, height, width], with or without channels; "
            f"got {images.dtype} {list(images.shape)}. Pass edges as a DataFrame or as networkx graphs."
        )
    check_limit(len(images), "graphs", "The array")
    low, high = images.min(), images.max()
    if not 0 <= low <= high <= 255:
        raise ValueError(f"Pixel values must be from 0 to 1 or from 0 to 255; got {low:g} to {high:g}. Scale them.")
    scaled, log = (np.rint(image * (255.0 if high <= 1 else 1.0)).astype(np.uint8) for image in images), ReadLog()
    graphs, _ = read_images(scaled, [str(index) for index in range(len(images))], options, log, chunk_size=250)
    return ReadResult(graphs, log)


def read_idx(files: list[InputFile], options: ReaderOptions) -> ReadResult:
    """Read each IDX image file with its label file. Several image files add the column "split"."""
    by_name = {str(file): file for file in files}
    image_files = [file for file in files if IDX_IMAGES_PATTERN.search(str(file))]
    label_files = [by_name.get(IDX_IMAGES_PATTERN.sub(r"labels\1idx1-ubyte", str(file))) for file in image_files]
    images = [read_idx_array(file, ndim=3) for file in image_files]
    labels = [read_idx_array(file, ndim=1) for file in label_files if file]
    image_counts, label_counts = list(map(len, images)), list(map(len, labels))
    if labels and label_counts != image_counts:
        raise ValueError(f"{image_files[0]}: the image counts {image_counts} and label counts {label_counts} differ.")
    result = read_array(np.concatenate(images), options)
    if labels:
        info = result.graphs.info | {"label_kind": "multiclass"}
        result.graphs = replace(result.graphs, labels=np.concatenate(labels).astype(np.int64), info=info)
    if len(image_files) > 1:
        splits = ["train" if "train" in file.path.name else "test" for file in image_files]
        result.graph_frame = pd.DataFrame({"split": np.repeat(splits, image_counts)})
    return result


def read_idx_array(file: InputFile, ndim: int) -> np.ndarray:
    data, header_size = file.read(), 4 + 4 * ndim
    shape = [int.from_bytes(data[offset : offset + 4], "big") for offset in range(4, header_size, 4)]
    if data[:4] != bytes([0, 0, 8, ndim]) or len(data) - header_size != np.prod(shape, dtype=float):
        raise ValueError(f"Cannot read IDX file {file}: truncated or corrupt. Download it again.")
    return np.frombuffer(data, np.uint8, offset=header_size).reshape(shape)
