"""A model from before version 2 of the molecule normalization keeps version 1. Its directory is never regenerated."""

from pathlib import Path

import numpy as np
import pytest

import graphcl_lab as lab
from graphcl_core import AttrMask, GraphCL, NodeDrop
from graphcl_lab.data.hashing import compute_data_digest

SMILES = [
    *("CCN.Cl", "CC(=O)[O-].[Na+]", "CC(=O)[O-].CC(=O)[O-].[Hg+2]", "NC(=O)c1cccnc1.CC(=O)Nc1ccc(O)cc1"),
    *("CC[S+2]([O-])([O-])C", "[2H]C([2H])([2H])O", "C[C@@H](N)O |&1:1|", "C[N+](C)(C)CC(=O)[O-]"),
    *("C1CCC2CCCCC2C1", "[Na+].[Cl-]"),
]


@pytest.fixture(scope="module")
def run():
    return lab.RunStore(Path(__file__).with_name("stored") / "format-2-molecules")["fc401362ffc4"]


def test_every_interface_gives_the_stored_vectors(run):
    model, graphs = GraphCL.load(run.directory / "model.safetensors", device="cpu"), lab.load(SMILES)
    for actual in (
        lab.embed(SMILES, run=run).vectors,
        lab.embed(graphs, run=model).vectors,
        model.transform(SMILES),
        model.transform(graphs),
        model.transform(graphs[::-1])[::-1],
        model.transform(lab.load(SMILES, defaults=model.reader_options_)),
    ):
        np.testing.assert_allclose(actual, run.embeddings, rtol=1e-4, atol=1e-5)


def test_version_1_gives_the_training_graphs(run):
    assert compute_data_digest(lab.load(SMILES, normalization=1)) == run.record["data"]["digest"]


@pytest.mark.parametrize("augmentation", [NodeDrop(0.5), AttrMask(0.5)], ids=repr)
def test_a_view_is_not_replaced_by_its_molecule(run, augmentation):
    model = run.model("cpu")
    views = [augmentation(lab.load(SMILES[8:9], normalization=version), seed=0).graphs for version in (1, 2)]
    np.testing.assert_allclose(*map(model.transform, views), atol=1e-6)
    assert not np.allclose(model.transform(views[1]), run.embeddings[8])
