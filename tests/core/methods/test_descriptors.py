from dataclasses import replace

import numpy as np
import pytest
import torch
from rdkit import Chem

import graphcl_lab as lab
from graphcl_core import AttrMask, DescriptorRegression, EdgePerturb, GraphCL, NodeDrop, SubstituentDrop
from graphcl_lab.data import model_molecules
from graphcl_lab.data.descriptors import DESCRIPTOR_NAMES, DESCRIPTORS, compute_descriptors
from graphcl_lab.workflows.compare import ALL, _plan_dataset

SETTINGS = {"width": 8, "epochs": 2, "device": "cpu", "backend": "reference"}


@pytest.fixture(scope="module")
def model(molecules):
    return DescriptorRegression(clip=2.0, **SETTINGS).fit(molecules)


def test_descriptors_equal_those_of_the_smiles(molecules):
    parsed = map(Chem.MolFromSmiles, molecules.extras["smiles"])
    expected = [[compute(molecule) for compute in DESCRIPTORS.values()] for molecule in parsed]
    np.testing.assert_allclose(compute_descriptors(molecules), expected, rtol=1e-4, atol=1e-4)


def test_descriptors_follow_edits_also_without_feature_columns():
    actual, expected = SubstituentDrop(1)(["CCc1ccccc1O"]).graphs, lab.load(["c1ccccc1"])
    np.testing.assert_allclose(compute_descriptors(actual), compute_descriptors(expected), atol=1e-5)
    smiles, options = ["CC(=O)Oc1ccccc1C(=O)O"], {"features": "element", "edge_features": "none"}
    views = [NodeDrop(0.3)(lab.load(smiles, **reader), 0).graphs for reader in ({}, options)]
    np.testing.assert_array_equal(*map(compute_descriptors, views))


def test_invalid_metallic_and_large_molecules_give_finite_values_or_nan(molecules):
    views = [view(molecules[10:14], 0).graphs for view in (NodeDrop(0.4), AttrMask(0.4), EdgePerturb(0.4))]
    for graphs in (*views, lab.load(["N->[Pt](Cl)Cl", "[U]", "C" * 300])):
        values = compute_descriptors(graphs)
        assert not np.isinf(values).any() and np.isfinite(values[:, DESCRIPTOR_NAMES.index("MolWt")]).all()


def test_loss_is_the_mean_squared_error_of_standardized_clipped_descriptors(model, molecules):
    values = compute_descriptors(molecules).astype(float)
    targets = np.clip((values - np.nanmean(values, 0)) / np.nanstd(values, 0).clip(1e-6), -2, 2)
    batch = replace(model.batch(molecules), graph_ids=torch.arange(len(molecules)))
    expected = np.nanmean((model.project(model.transform(molecules))[:, : len(DESCRIPTORS)] - targets) ** 2)
    assert model.method_.compute_loss(batch)["loss"].item() == pytest.approx(expected, rel=1e-4)


def test_training_reduces_the_error_with_undefined_descriptors(molecules):
    smiles = [*molecules.extras["smiles"], "C" * 300]
    history = DescriptorRegression(**SETTINGS | {"epochs": 30}).fit(smiles).history_
    assert history[-1]["loss"] < 0.6 * history[0]["loss"]


def test_labels_have_no_effect_and_a_second_fit_reuses_the_descriptors(molecules, monkeypatch):
    expected = DescriptorRegression(**SETTINGS).fit_transform(molecules)
    monkeypatch.delattr("graphcl_lab.data.descriptors.map_chunks")
    labeled = replace(molecules, labels=molecules.sizes % 2)
    np.testing.assert_array_equal(DescriptorRegression(**SETTINGS).fit_transform(labeled, labeled.labels), expected)


def test_a_saved_model_embeds_without_computing_descriptors(model, molecules, tmp_path, monkeypatch):
    monkeypatch.delattr(model_molecules, "compute_targets")
    model.save(tmp_path)
    actual = GraphCL.load(tmp_path, device="cpu").transform(list(molecules.extras["smiles"]))
    np.testing.assert_array_equal(actual, model.transform(molecules))


def test_other_graphs_are_refused_and_a_comparison_of_all_methods_skips_them(small, molecules):
    with pytest.raises(ValueError, match="needs molecules"):
        DescriptorRegression().fit(small)
    skipped = [_plan_dataset(graphs, {ALL: ALL}, {}, [{}]).not_run for graphs in (small, molecules)]
    assert list(skipped[0]) == ["descriptors"] and not skipped[1]
