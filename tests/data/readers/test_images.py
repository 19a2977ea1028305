import gzip
import io
from functools import partial

import numpy as np
import pytest
from PIL import Image

import graphcl_lab as lab


def encode_image(file_format="PNG", mode="RGB", **options):
    """Encode a black image whose top right quadrant is white."""
    pixels = np.zeros((40, 60), np.uint8)
    pixels[:20, 30:] = 255
    Image.fromarray(pixels).convert(mode).save(buffer := io.BytesIO(), file_format, **options)
    return buffer.getvalue()


def encode_idx(array):
    return gzip.compress(bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes())


def test_reads_a_directory_of_images(write_file):
    files = {
        "cat/1.png": encode_image(),
        "cat/2.JPG": encode_image("JPEG"),
        "dog/3.png": encode_image()[:60],
        "dog/4.gif": encode_image("GIF", "L"),
    }
    graphs = lab.load(write_file("pets", files), segments=24)
    assert graphs.names.tolist() == ["1", "2", "4"] and graphs.labels.tolist() == ["cat", "cat", "dog"]
    assert [item["position"] for item in graphs.info["skipped"]] == [2] and graphs.info["kind"] == "superpixels"
    features = graphs.node_features
    assert ((features["colour"][:, 0] > 0.5) == ((features["x"] > 0) & (features["y"] > 0))).all()
    assert graphs.degrees.min() >= 8 and (abs(graphs.sizes - 24) < 10).all()
    assert graphs.extras["image"][0, 2, -2] == 255


def test_exif_orientation_is_applied(write_file):
    exif = Image.Exif()
    exif[0x0112] = 3  # upside down
    features = lab.load(write_file("a.png", encode_image(exif=exif))).node_features
    assert (features["y"][features["colour"][:, 0] > 0.5] < 0).all()


def test_array_layouts_and_scales_give_equal_features(write_file):
    images = np.random.default_rng(0).integers(0, 256, (3, 12, 10), np.uint8)
    np.save(path := write_file("a.npy", ""), images)
    expected = lab.load(images, segments=9)
    for source in (images / 255, images[:, None], images[..., None].repeat(3, 3), list(images), path):
        np.testing.assert_array_equal(
            lab.load(source, segments=9).node_features["colour"], expected.node_features["colour"]
        )
    with pytest.raises(ValueError, match="Scale them"):
        lab.load(images - 1.5)


def test_pickled_arrays_are_rejected(write_file):
    np.save(path := write_file("a.npy", ""), np.array([{}]), allow_pickle=True)
    with pytest.raises(ValueError, match="never loaded"):
        lab.load(path)


def test_mnist_is_loaded_by_name(download_server, monkeypatch):
    monkeypatch.delenv("GRAPHCL_DATA", raising=False)
    download_server.files["/t10k-images-idx3-ubyte.gz"] = encode_idx(
        np.random.default_rng(0).integers(0, 256, (2, 28, 28), np.uint8)
    )
    download_server.files["/t10k-labels-idx1-ubyte.gz"] = encode_idx(np.array([7, 2], np.uint8))
    graphs = lab.load("mnist")
    assert graphs.labels.tolist() == [7, 2] and graphs.title == "MNIST"


def test_parallel_conversion_matches_serial_conversion(monkeypatch):
    from graphcl_lab.data.parallel import map_chunks
    from graphcl_lab.data.readers.superpixels import convert_images

    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    images = list(np.random.default_rng(0).integers(0, 256, (17, 8, 8), np.uint8))
    actual = [
        item for chunk in map_chunks(partial(convert_images, segments=4), images, 17, 2, "image") for item in chunk
    ]
    np.testing.assert_equal(actual, convert_images(images, 4))
