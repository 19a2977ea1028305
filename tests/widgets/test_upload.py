"""The data picker: uploads, typed paths and their reader options."""

import json
import re
from pathlib import Path

import pytest

import graphcl_lab as lab
from graphcl_lab.data.options import OPTION_DECLARATIONS, ReaderOptions
from graphcl_lab.widgets.components import HIDDEN_CLASS
from graphcl_lab.widgets.data_picker import build_data_picker
from graphcl_lab.widgets.instrument import Instrument
from graphcl_lab.widgets.upload import FileChooser

EDGES = "buyer,seller,day\n" + "".join(f"{u},{u + 1},day {u % 3}\n" for u in range(12))
MOLECULES = "smiles,label,calc\nCCO,a,2\nCCN,b,7\nCC,a,5\n"


class Page(Instrument):
    """The dashboard's data picker, without its instruments."""

    title = hint = variable_name = "page"

    def _build_children(self):
        return [build_data_picker(self)]

    def list_visible(self, widget=None):
        children = [
            child for child in getattr(widget or self, "children", ()) if HIDDEN_CLASS not in child._dom_classes
        ]
        return [item for child in children for item in (child, *self.list_visible(child))]

    def __getitem__(self, label):
        return next(item for item in self.list_visible() if getattr(item, "description", "") == label)

    @property
    def text(self):
        text = "".join(getattr(item, "html", "") for item in self.list_visible())
        assert not re.search("--[a-z]", text) and "upload-" not in text
        return text

    def upload(self, files):
        """Send the messages that the front end sends."""
        send = next(item for item in self.list_visible() if isinstance(item, FileChooser))._handle_custom_msg
        send({"event": "start", "files": [{"name": name, "size": 1} for name in files]}, [])
        for index, content in enumerate(files.values()):
            for chunk in (content[:7], content[7:]):
                send({"event": "chunk", "file": index}, [chunk.encode("cp1252")])
        send({"event": "end"}, [])


@pytest.fixture
def page(small):
    yield (page := Page(small[:8], blocking=True))
    assert page.error is None
    page.close()


def test_reports_skipped_rows_and_prompts_for_the_label(page):
    page.upload({"<b>table.csv": "smiles,expt,calc\nCCO,1.5,2\n<i>,2,3\nCCN,2.5,7\nCC,4,5\n"})
    assert len(page.graphs) == 3 and page.graphs.labels is None and "Choose with “Label”" in page.text
    assert "Skipped row 3" in page.text and "&lt;i&gt;" in page.text and "&lt;b&gt;table" in page.text
    page["Label"].value = "calc"
    assert page.graphs.labels.tolist() == [2, 7, 5]
    assert "lab.load('<b>table.csv', label='calc')" in page.to_python()
    page["Label"].value = "Add expt"
    assert page.graphs.labels.shape == (3, 2) and page["Label"].value == "calc, expt"
    page.graphs = lab.load(["CC", "CO"])
    assert "Skipped" not in page.text


def test_prompts_for_edge_columns_and_offers_to_split_a_single_graph(page):
    before = page.graphs
    page.upload({"trade.csv": EDGES})
    assert "Which columns" in page.text and page.graphs is before
    page["Source"].value = "buyer"
    page["Target"].value = "seller"
    assert page.state.is_node_level and page["Graph id"].value == "Auto: none"
    page["Graph id"].value = "day"
    assert len(page.graphs) == 3
    page["Graph id"].value = "Auto"
    page["Ego hops"].value = "two"
    assert "“Ego hops” must be an integer from 1 to 20" in page.text and page["Ego hops"].value == "two"
    page["Ego hops"].value = "2"
    assert len(page.graphs.whole) == 13


def test_headerless_edge_list_has_a_menu_for_its_graph_id(page):
    page.upload({"edges.txt": "".join(f"{graph} {u} {u + 1}\n" for graph in (100, 200) for u in range(6))})
    page["Graph id"].value = "column 1"
    assert page.graphs.names.tolist() == ["100", "200"] and page["Source"].value == "Auto: column 2"


def test_typed_path_has_a_control_for_every_option_that_shows_the_choice(page, tmp_path):
    (tmp_path / "assay.csv").write_text(MOLECULES)
    page["Or a name, file or folder"].value = str(tmp_path / "assay.csv")
    assert [page[label].value for label in ("Label", "SMILES", "Header")] == [
        "Auto: label",
        "Auto: smiles",
        "Auto: Yes",
    ]
    page["All options"].click()
    assert all(page[declaration.label] for declaration in OPTION_DECLARATIONS.values())
    assert ReaderOptions.__dataclass_fields__.keys() - OPTION_DECLARATIONS.keys() == {"reader_version", "defaults"}
    page["Label"].value = "calc"
    assert page.graphs.labels.tolist() == [2, 7, 5]
    page["Reset"].click()
    assert page.graphs.labels.tolist() == ["a", "b", "a"]


def test_graphs_from_python_have_options_too(page):
    page["Reader options"].click()
    page["All options"].click()
    assert page["Node features"].value == "Auto: ink, x, y"
    page["Node features"].value = "Remove ink"
    assert list(page.graphs.node_features.arrays) == ["x", "y"] and len(page.graphs) == 8
    page["Reset"].click()
    assert len(page.graphs.node_features.arrays) == 3


def test_several_files_load_as_one_directory_and_cannot_escape_it(page, tmp_path):
    page.upload({f"{tmp_path}/edges.csv": "graph,from,to\na,1,2\nb,1,2\n", "..\\labels.csv": "graph,label\nb,é\na,x\n"})
    page["Encoding"].value = "cp1252"
    assert page.graphs.labels.tolist() == ["x", "é"] and not Path(tmp_path, "edges.csv").exists()


def test_matrices_have_controls_for_direction_weights_and_sparsity(page):
    page.upload({"a.csv": "0,.9,.1\n.5,0,.8\n0,0,0\n", "b.csv": "0,.9,.1\n.9,0,.8\n.1,.8,0\n"})
    assert "weighted, directed" in page.text and page.graphs.num_edges == 10
    assert page["Direction"].value == "Auto: Directed"
    page["Direction"].value = "Undirected"
    page["Edges per node"].value = "1"
    assert not page.graphs.directed and page.graphs.num_edges == 4
    page["Weights"].value = "Ignored"
    assert page.graphs.edge_weights is None and "strongest=1" in page.to_python()


def test_bad_upload_keeps_the_good_files_menus_and_is_deleted_when_closed(page):
    page.upload({"good.csv": MOLECULES})
    before = page.graphs
    page.upload({"a.zip": "not a zip archive"})
    assert "a.zip is not a whole archive" in page.text and page.graphs is before
    assert page["Label"].value == "Auto: label" and page["Data"].value == "good.csv (uploaded)"
    page["Close"].click()
    assert "a.zip" not in page.text and [path.name for path in page.state.store.root.rglob("*.*[vp]")] == ["good.csv"]


def test_uploads_and_built_in_sets_stay_in_the_menu_also_after_a_reload(page, small):
    page.upload({"communities.csv": MOLECULES})
    page["Label"].value = "calc"
    page["Data"].value = "communities"
    assert len(page.graphs) == 900
    reloaded = Page(small[:8], blocking=True)
    reloaded.state.restorers["page.sources"][1](json.loads(json.dumps(page.state.restorers["page.sources"][0]())))
    for item in (page, reloaded):
        item["Data"].value = "communities.csv (uploaded)"
        assert item.graphs.labels.tolist() == [2, 7, 5] and item["Label"].value == "calc"
    reloaded.close()


def test_single_molecule_is_loaded(page):
    page.upload({"aspirin.smi": "CC(=O)Oc1ccccc1C(=O)O\n"})
    assert (len(page.graphs), page.graphs.num_nodes) == (1, 13)
