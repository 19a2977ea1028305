import numpy as np
from rdkit import Chem
from sklearn.datasets import load_digits

import graphcl_lab as lab


def test_digits_connect_adjacent_foreground_pixels(digits):
    source = load_digits()
    assert len(digits) == 1797 and (digits.labels == source.target).all()
    for image, graph in zip(source.images[:20], digits[:20].to_networkx(), strict=True):
        pixels = np.argwhere(image > 3)
        expected = {(u, v) for v in range(len(pixels)) for u in range(v) if np.abs(pixels[u] - pixels[v]).max() == 1}
        assert set(graph.edges) == expected
        assert list(graph.nodes.values()) == [
            {"ink": image[row, column] / 16, "x": (column - 3.5) / 4, "y": (3.5 - row) / 4} for row, column in pixels
        ]


def test_chembl_node_order_matches_smiles_atom_order():
    graphs = lab.load("ChEMBL ")
    assert len(graphs) == 1017 and graphs.info["kind"] == "molecules"
    assert 0.45 < np.mean(graphs.labels == "more active") < 0.55
    for graph in graphs[::100]:
        molecule = Chem.MolFromSmiles(graph.extras["smiles"][0])
        assert graph.node_features["element"].tolist() == [atom.GetSymbol() for atom in molecule.GetAtoms()]
        assert graph.num_edges == molecule.GetNumBonds()


def test_communities_are_deterministic_and_titled_as_generated():
    first, second = lab.load("communities"), lab.load("communities")
    assert len(first) == 900 and "generated" in first.title
    assert np.array_equal(first.edges, second.edges)


def test_load_returns_a_graphs_object_unchanged(digits):
    assert lab.load(digits) is digits
