from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rdkit import Chem
from rdkit.Chem.Scaffolds.MurckoScaffold import GetScaffoldForMol

from graphcl_core import AttrMask, Compose, FragmentDrop, Graphs, OneOf, SubstituentDrop
from graphcl_core.augmentations.fragments import find_fragments
from graphcl_core.data import Columns
from graphcl_lab.data.rdkit_molecules import build_molecules

classes, seeds, strengths = st.sampled_from([FragmentDrop, SubstituentDrop]), st.integers(0, 2**31), st.floats(0, 1)
random_graphs = st.lists(
    st.builds(nx.gnp_random_graph, st.integers(1, 14), st.floats(0, 0.3), seeds), min_size=1, max_size=4
)


def write_smiles(graphs):
    return [Chem.CanonSmiles(Chem.MolToSmiles(molecule)) for molecule in build_molecules(graphs)]


def cut_with_rdkit(smiles, kept_atoms):
    """Return the SMILES of `kept_atoms`, with a hydrogen atom in the position of each lost neighbor."""
    molecule = Chem.RWMol(Chem.MolFromSmiles(smiles))
    Chem.RemoveStereochemistry(molecule)
    for bond in list(molecule.GetBonds()):
        ends = bond.GetBeginAtom(), bond.GetEndAtom()
        if len(kept := [atom.GetIdx() for atom in ends if kept_atoms[atom.GetIdx()]]) == 1:
            assert bond.GetBondType() == Chem.BondType.SINGLE and not bond.IsInRing()
            assert ends[0].GetFormalCharge() * ends[1].GetFormalCharge() >= 0
            molecule.AddBond(kept[0], molecule.AddAtom(Chem.Atom(1)), Chem.BondType.SINGLE)
    for index in np.flatnonzero(~kept_atoms)[::-1].tolist():
        molecule.RemoveAtom(index)
    Chem.SanitizeMol(molecule)
    return Chem.MolToSmiles(Chem.RemoveHs(molecule))


@given(
    st.sampled_from([FragmentDrop(), SubstituentDrop(), Compose(SubstituentDrop(), FragmentDrop())]), strengths, seeds
)
@settings(max_examples=12)
def test_a_view_is_the_connected_molecule_that_rdkit_builds(molecules, augmentation, strength, seed):
    view = augmentation.with_strength(strength)(molecules, seed)
    masks = np.split(view.kept_nodes, molecules.node_ptr[1:-1])
    expected = list(map(cut_with_rdkit, molecules.extras["smiles"], masks, strict=True))
    assert write_smiles(view.graphs) == expected and not any("." in smiles for smiles in expected)


def test_removing_every_substituent_leaves_the_murcko_scaffold():
    smiles = ["CC(=O)Oc1ccccc1C(=O)O", "CN(C)CCOC(c1ccccc1)c1ccccc1", "Cc1cc(NS(=O)(=O)c2ccc(N)cc2)no1", "Cn1cccc1"]
    expected = [Chem.MolToSmiles(GetScaffoldForMol(Chem.MolFromSmiles(item))) for item in smiles]
    assert write_smiles(SubstituentDrop(1)(smiles).graphs) == expected


def test_a_molecule_without_rings_loses_its_terminal_groups():
    view = SubstituentDrop(1)(["CC(C)(C)C", "N#CCCCO", "CC", "C"])
    assert write_smiles(view.graphs) == ["C", "CCC", "CC", "C"]


def test_strength_is_the_fraction_of_substituents_or_fragments():
    assert set(SubstituentDrop(0.5)(["CCc1c(CC)c(CC)c(CC)cc1"] * 20, 0).graphs.sizes) == {10}
    assert set(FragmentDrop(0.25)(["c1ccccc1-c1ccccc1-c1ccccc1-c1ccccc1"] * 20, 0).graphs.sizes) == {18}


def test_chirality_and_degree_follow_a_cut():
    graphs = Graphs.of(["C[C@]1(O)CCOC1"])
    columns = {name: graphs.node_features[name] for name in graphs.node_features.arrays} | {"degree": graphs.degrees}
    view = SubstituentDrop(1)(replace(graphs, node_features=Columns.of(graphs.num_nodes, columns))).graphs
    assert set(graphs.node_features["chirality"]) > set(view.node_features["chirality"]) == {"none"}
    assert view.node_features["degree"].tolist() == view.degrees.tolist()


def test_masked_atoms_stay_masked_and_choices_keep_their_hydrogens(molecules):
    masked = Compose(AttrMask(1), FragmentDrop(0.5))(molecules, 0).graphs.node_features
    assert all((codes == -1).all() for codes in masked.arrays.values())
    chosen = OneOf(FragmentDrop(1), SubstituentDrop(1))(molecules, 0).graphs
    assert not any(
        atom.GetNumRadicalElectrons() for s in write_smiles(chosen) for atom in Chem.MolFromSmiles(s).GetAtoms()
    )


@given(random_graphs, st.booleans())
def test_graphs_without_bond_types_are_divided_at_their_bridges(originals, directed):
    graphs = Graphs.from_networkx(originals)
    expected = set(map(frozenset, nx.bridges(nx.Graph(graphs.edges.tolist()))))
    assert set(map(frozenset, find_fragments(graphs.with_direction(directed)).bonds.tolist())) == expected


@given(random_graphs, classes, strengths, strengths, seeds)
def test_a_higher_strength_only_adds_edits_and_splits_no_component(originals, view_class, first, second, seed):
    graphs = Graphs.from_networkx(originals)
    zero, weak, strong = (view_class(value)(graphs, seed) for value in sorted([0, first, second]))
    assert not any(zero.counts.values()) and zero.features is graphs.node_features
    assert (weak.kept_nodes >= strong.kept_nodes).all()
    for original, view in zip(originals, strong.graphs.to_networkx(), strict=True):
        parts = [view.subgraph(nodes) for nodes in nx.connected_components(original)]
        assert all(nx.is_connected(part) for part in parts if part)


@pytest.mark.parametrize(("view_class", "expected"), [(FragmentDrop, 1), (SubstituentDrop, 99_998)])
def test_a_long_chain_needs_no_recursion(view_class, expected):
    nodes = np.arange(100_000)
    chain = Graphs.from_edges([len(nodes)], np.column_stack([nodes[:-1], nodes[1:]]))
    assert view_class(1)(chain, 0).graphs.num_nodes == expected
