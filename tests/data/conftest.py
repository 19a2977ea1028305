import zipfile

import pytest

TU_PARTS = {
    "A": "1, 2\n2, 1\n2, 3\n3, 2\n4, 5\n5, 4\n",
    "graph_indicator": "1\n1\n1\n2\n2\n",
    "graph_labels": "1\n-1\n",
    "node_labels": "0\n1\n0\n2\n2\n",
}


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text or bytes as a file, or a dict of them as a zip archive or a directory."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict) and path.suffix == ".zip":
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                for member, text in content.items():
                    archive.writestr(member, text)
        elif isinstance(content, dict):
            for member, text in content.items():
                write(f"{name}/{member}", text)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def build_tu_files():
    """Return a builder of TUDataset files for a three-node path and a single edge. A part set to None is omitted."""
    return lambda **parts: {f"TOY/TOY_{part}.txt": text for part, text in (TU_PARTS | parts).items() if text}
