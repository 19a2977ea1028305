"""One molecule gives one embedding, whatever its spelling, its salt form or its source."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rdkit import Chem
from rdkit.Chem import rdCIPLabeler
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

import graphcl_lab as lab
from graphcl_core import GraphCL

EQUIVALENT = [
    ["CCS(=O)(=O)C", "CC[S+2]([O-])([O-])C", "CC[S+](=O)([O-])C"],
    ["C[S@](=O)CC", "C[S@+]([O-])CC", "C[S@](=O)CC.Cl"],
    ["CN=[N+]=[N-]", "C[N-][N+]#N", "CN=N#N"],
    ["C[N+](=O)[O-]", "CN(=O)=O", "C[N+2]([O-])[O-]"],
    ["CP(C)(C)=C", "C[P+](C)(C)[CH2-]"],
    ["CC(N)=O", "CC([O-])=[NH2+]", "CC(N)=O.CC(N)=O.CCO"],
    ["C[N+](C)(C)CC(=O)[O-]", "C[N+](C)(C)CC(=O)O.[Cl-]"],
    ["CCO", "CC[O-].[Na+]", "[2H]C([2H])([2H])CO", "C[C@H]([2H])O", "[13CH3]CO"],
    ["C=CC", "[2H]/C=C/C"],
    ["C/C=C\\C", "CC=CC |c:1|"],
    ["C[C@@H](N)O", "CC(N)O |(0,0,;1,0,;1.5,0.8,;1.5,-0.8,),wU:1.0|", "C[C@@H](N)O |a:1|"],
    ["C[C@H](N)O |&1:1|", "C[C@@H](N)O |&2:1|"],
    ["C[C@H](O)[C@H](N)F |&1:1,3|", "C[C@@H](O)[C@@H](N)F |&1:1,3|", "[Cl-].C[C@@H](O)[C@@H]([NH3+])F |&1:2,4|"],
]
DISTINCT = [
    *("CC(=O)[O-].CC(=O)[O-].[Hg+2]", "CC(=O)O", "[Cl-].[Cl-].[Hg+2]", "[Na+].[Cl-]", "[K+].[Cl-]"),
    *("NC1CCCCC1N.[O-]C(=O)C([O-])=O.[Pt+2]", "NC1CCCCC1N", "NC1CCCCC1N.[Cl-].[Cl-].[Pt+2]"),
    *("NC(=O)c1cccnc1.CC(=O)Nc1ccc(O)cc1", "NC(=O)c1cccnc1", "CC(=O)Nc1ccc(O)cc1", "C1CCC2CCCCC2C1", "C1CCCC1C1CCCC1"),
    *(f"C[C@H](O)[C@H](N)F{suffix}" for suffix in ("", " |o1:1,3|", " |&1:1,&2:3|", " |&1:1|")),
    "C[C@H](O)[C@@H](N)F |&1:1,3|",
    *(spellings[0] for spellings in EQUIVALENT),
]


@pytest.fixture(scope="module")
def model():
    return GraphCL(epochs=0).fit(DISTINCT)


def assert_equal_rows(embeddings):
    np.testing.assert_allclose(embeddings, embeddings[[0] * len(embeddings)], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("spellings", EQUIVALENT, ids=lambda spellings: spellings[0])
def test_equivalent_spellings_have_equal_embeddings(model, spellings):
    assert_equal_rows(model.transform(spellings))


def test_distinct_compounds_have_distinct_embeddings(model):
    embeddings = model.transform(DISTINCT)
    distances = np.linalg.norm(embeddings[:, None] - embeddings, axis=2)
    assert (distances[np.triu_indices(len(DISTINCT), 1)] > 1e-3).all()


@settings(max_examples=12, derandomize=True)
@given(st.sampled_from(DISTINCT), st.randoms(use_true_random=False))
def test_atom_order_and_source_do_not_change_the_embedding(model, tmp_path_factory, smiles, rng):
    molecule = Chem.MolFromSmiles(smiles)
    molecule = Chem.RenumberAtoms(molecule, rng.sample(range(molecule.GetNumAtoms()), molecule.GetNumAtoms()))
    parameters = Chem.SmilesWriteParams()
    parameters.canonical, parameters.doKekule = False, rng.random() < 0.5
    path = tmp_path_factory.mktemp("sdf") / "molecule.sdf"
    blocks = [Chem.MolToMolBlock(molecule), Chem.MolToV3KMolBlock(Chem.AddHs(molecule))]
    path.write_text("".join(f"{block}$$$$\n" for block in blocks))
    sources = [[smiles, Chem.MolToCXSmiles(molecule, parameters), molecule], lab.load(path)]
    sources += [lab.load(pd.DataFrame({"smiles": [molecule]}))]
    assert_equal_rows(np.vstack([model.transform(source) for source in sources]))


def test_ring_features_give_the_smallest_ring_and_the_ring_count():
    features = lab.load(["CC1CC2CC12"]).node_features
    assert features["ring_size"].tolist() == [0, 4, 4, 3, 3, 3]
    assert features["ring_count"].tolist() == [0, 1, 1, 2, 1, 2]


@pytest.mark.parametrize("sequence", ["ACDEFGHIKLMNPQRSTVWY" * 2, "GFaIpTc" * 2 + "AISTaist" * 4])
def test_large_peptide_matches_rdkit(model, tmp_path, sequence):
    smiles = Chem.MolToSmiles(Chem.MolFromSequence(sequence, flavor=1)) + ".C/C=C/[C@H]1CC[C@@H](C)CC1"
    molecule, graphs = Chem.MolFromSmiles(smiles), lab.load([smiles])
    rdCIPLabeler.AssignCIPLabels(molecule)
    for actual, items in (
        (graphs.node_features["chirality"].tolist(), molecule.GetAtoms()),
        (
            graphs.edge_features["stereo"].tolist(),
            [molecule.GetBondBetweenAtoms(*pair) for pair in graphs.edges.tolist()],
        ),
    ):
        assert actual == [item.GetProp("_CIPCode") if item.HasProp("_CIPCode") else "none" for item in items]
    peptide = smiles.partition(".")[0]
    (path := tmp_path / "peptide.mol").write_text(Chem.MolToMolBlock(Chem.MolFromSmiles(peptide)))
    assert_equal_rows(np.vstack([model.transform([peptide, f"Cl.{peptide}"]), model.transform(lab.load(path))]))
    assert lab.load([peptide]).extras["scaffold"][0] == MurckoScaffoldSmiles(peptide)


def test_molecule_above_the_atom_limit_is_skipped(write_file):
    graphs = lab.load(write_file("a.csv", f"smiles,label\nCCO,1\n{'C' * 140_000},0\nCCN,1\n"))
    (skipped,) = graphs.info["skipped"]
    assert len(graphs) == 2 and "limit of 10,000 atoms" in skipped["reason"] and len(skipped["name"]) <= 1000


@pytest.mark.parametrize("separator", ["\t", " "])
def test_cxsmiles_extension_is_not_a_name(write_file, separator):
    smiles = ["C[C@H](O)[C@H](N)F |&1:1,3|", "CCO"]
    graphs = lab.load(write_file("a.smi", f"{smiles[0]}{separator}id1\n{smiles[1]}{separator}id2\n"))
    assert graphs.names.tolist() == ["id1", "id2"] and graphs.extras["smiles"].tolist() == smiles
