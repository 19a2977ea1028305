"""The public data sets. Only an entry that `find_entry` returns is ever requested from the network."""

import re
from dataclasses import dataclass, field
from typing import Literal

from graphcl_lab.data.options import ALL_TASKS
from graphcl_lab.data.tables import headers

type Collection = Literal["tu", "moleculenet", "mnist", "cora"]

BASE_URLS: dict[Collection, str] = {
    "tu": "https://www.chrsmrrs.com/graphkerneldatasets",  # as in PyG
    "moleculenet": "https://deepchemdata.s3-us-west-1.amazonaws.com/datasets",  # as in PyG
    # PyG's copies of these two are pickles, so they come from torchvision's mirror and from Cora's publisher.
    "mnist": "https://ossci-datasets.s3.amazonaws.com/mnist",
    "cora": "https://linqs-data.soe.ucsc.edu/public/lbc",
}
TU_PREFIX = "tu:"
NAME_PATTERN = re.compile(r"[\w-]+")


@dataclass(frozen=True)
class CatalogEntry:
    name: str
    collection: Collection
    file_names: tuple[str, ...]  # on the server
    alternative_name: str | None = None  # of the first file, in a local copy
    record_count: int | None = None  # graphs, table rows or images; for Cora, edge rows
    options: dict[str, str] = field(default_factory=dict)  # reader options, used unless the user passes labels
    info: dict[str, str] = field(default_factory=dict)

    def get_url(self, file_name: str) -> str:
        return f"{BASE_URLS[self.collection]}/{file_name}"


def build_tu_entry(name: str, graph_count: int | None = None, authors: str | None = None) -> CatalogEntry:
    info = {"credit": f"{authors}, through TUDataset (Morris et al. 2020)"} if authors else {}
    return CatalogEntry(name, "tu", (f"{name}.zip",), f"{name}_A.txt", graph_count, info=info)


def _build_moleculenet_entry(name: str, row_count: int, file_name: str, label: str, authors: str) -> CatalogEntry:
    info = {"title": name, "credit": f"{authors}, through MoleculeNet (Wu et al. 2018)"}
    return CatalogEntry(name, "moleculenet", (file_name,), f"{name}.csv", row_count, {"label": label}, info)


def _build_mnist_entry(name: str, image_count: int, prefix: str) -> CatalogEntry:
    file_names = (f"{prefix}-images-idx3-ubyte.gz", f"{prefix}-labels-idx1-ubyte.gz")
    info = {"title": name, "credit": "MNIST (LeCun, Cortes and Burges; CC BY-SA 3.0)"}
    return CatalogEntry(name, "mnist", file_names, record_count=image_count, info=info)


_TU_SETS = (
    ("MUTAG", 188, "Debnath et al. 1991"),
    ("NCI1", 4110, "Wale et al. 2008"),
    ("DD", 1178, "Dobson and Doig 2003"),
    ("PROTEINS", 1113, "Borgwardt et al. 2005"),
    ("ENZYMES", 600, "Borgwardt et al. 2005"),
    ("COLLAB", 5000, "Yanardag and Vishwanathan 2015"),
    ("IMDB-BINARY", 1000, "Yanardag and Vishwanathan 2015"),
    ("IMDB-MULTI", 1500, "Yanardag and Vishwanathan 2015"),
    ("REDDIT-BINARY", 2000, "Yanardag and Vishwanathan 2015"),
    ("REDDIT-MULTI-5K", 4999, "Yanardag and Vishwanathan 2015"),
)
_MOLECULENET_SETS = (
    ("BBBP", 2050, "BBBP.csv", "p_np", "Martins et al. 2012"),
    ("BACE", 1513, "bace.csv", "Class", "Subramanian et al. 2016"),
    ("ClinTox", 1484, "clintox.csv.gz", ALL_TASKS, "Gayvert et al. 2016"),
    ("HIV", 41_127, "HIV.csv", "HIV_active", "NCI AIDS Antiviral Screen"),
    ("MUV", 93_087, "muv.csv.gz", ALL_TASKS, "Rohrer and Baumann 2009"),
    ("Tox21", 7831, "tox21.csv.gz", ALL_TASKS, "Tox21 Data Challenge 2014"),
    ("ToxCast", 8597, "toxcast_data.csv.gz", ALL_TASKS, "Richard et al. 2016"),
    ("SIDER", 1427, "sider.csv.gz", ALL_TASKS, "SIDER side effect resource"),
    ("PCBA", 437_929, "pcba.csv.gz", ALL_TASKS, "PubChem BioAssay"),
    ("ESOL", 1128, "delaney-processed.csv", "measured log solubility in mols per litre", "Delaney 2004"),
    ("FreeSolv", 642, "SAMPL.csv", "expt", "Mobley and Guthrie 2014"),
    ("Lipo", 4200, "Lipophilicity.csv", "exp", "ChEMBL"),
)
_CORA_INFO = {"title": "Cora", "credit": "Cora (McCallum et al. 2000; Sen et al. 2008)"}
CATALOG = (
    *(build_tu_entry(*row) for row in _TU_SETS),
    *(_build_moleculenet_entry(*row) for row in _MOLECULENET_SETS),
    _build_mnist_entry("MNIST", 10_000, "t10k"),
    _build_mnist_entry("MNIST-train", 60_000, "train"),
    CatalogEntry("Cora", "cora", ("cora.tgz",), "cora.cites", 5429, info=_CORA_INFO),
)
_ENTRIES = {headers.normalize_name(entry.name): entry for entry in CATALOG}
_ENTRIES |= {"lipophilicity": _ENTRIES["lipo"], "delaney": _ENTRIES["esol"]}


def find_entry(name: str) -> CatalogEntry | None:
    """Return the entry for a catalog name, ignoring case, or for `tu:NAME`; None for any other `name`."""
    is_explicit_tu = name.lower().startswith(TU_PREFIX)
    name = name[len(TU_PREFIX) :].strip() if is_explicit_tu else name
    if not NAME_PATTERN.fullmatch(name):
        return None
    entry = _ENTRIES.get(headers.normalize_name(name))
    return build_tu_entry(name) if is_explicit_tu and not (entry and entry.collection == "tu") else entry
