"""Downloads a catalog entry into the cache. This is the only module that makes a request to a public host."""

import re
import tempfile
from pathlib import Path

from graphcl_lab.data import limits
from graphcl_lab.data.cache import get_cache_directory
from graphcl_lab.data.catalog import CatalogEntry
from graphcl_lab.data.input_files import open_files
from graphcl_lab.data.progress import ProgressBar

TIMEOUT_SECONDS = 20


class DownloadError(ValueError):
    pass


def get_download_directory() -> Path:
    return get_cache_directory() / "data"


def download_entry(entry: CatalogEntry) -> list[Path]:
    """Return the paths of the files of `entry`, downloading those that are not in the cache."""
    paths = [get_download_directory() / file_name for file_name in entry.file_names]
    return [path if path.exists() else _download_file(entry, path) for path in paths]


def _download_file(entry: CatalogEntry, path: Path) -> Path:
    import pooch

    url = entry.get_url(path.name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as directory:
        temporary_path = Path(directory, path.name)
        try:
            with ProgressBar(total=1, unit="B", unit_scale=True) as progress_bar:  # pooch sets the total
                pooch.HTTPDownloader(progressbar=progress_bar, timeout=TIMEOUT_SECONDS)(url, str(temporary_path), None)
            _verify_file(temporary_path)
            return temporary_path.replace(path)
        except OSError as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            problem = f"the server returned status {status}" if status else "the connection failed or was interrupted"
        except limits.SizeLimitError:
            raise
        except ValueError:
            problem = "the response was truncated, or was not the data"
    raise DownloadError(
        f"{entry.name} is not on this machine, and could not be downloaded ({problem}). Save {url} as {path}."
    )


def _verify_file(path: Path) -> None:
    """Decompression verifies every checksum. A plain table has none, but an error page starts with markup."""
    with open_files([path]) as files:
        for file in files:
            first_block = next(blocks := file.read_blocks(), b"")[: 2**16]
            for _ in blocks:
                pass
            if file.suffix == ".csv" and not re.match(rb"[^<{]*\b(smiles|mol)\b", first_block.partition(b"\n")[0]):
                raise ValueError(path)
