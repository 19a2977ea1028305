import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

import graphcl_lab as lab
from graphcl_core import GraphCL

DIVERSE_SMILES = [
    *("C[C@H](N)C(=O)O", "C/C=C/C", "F/C=C\\Cl", "C[C@H]1CC[C@@H](C)CC1", "[2H]C([H])(Cl)Br", "[H]OC([H])([H])C"),
    *("c1ccccc1N(=O)=O", "Cn1ccc2ccccc21", "O=C1CCC(=CC)CC1", "CS(=O)c1ccccc1", "C[N+](C)(C)C", "[Fe+2]", "[H][H]"),
    *("CC(=O)Oc1ccccc1C(=O)[O-].[Na+]", "C1=CC=C[CH-]1", "O=S(=O)(N1CCCC1)c1ccccn1", "C[S@](=O)CC", "*CC"),
]


@pytest.fixture(scope="module")
def model():
    return GraphCL(epochs=0).fit(lab.load(DIVERSE_SMILES))


def check_against_rdkit(graphs):
    for graph, smiles, scaffold in zip(
        graphs.to_networkx(), *map(graphs.extras.get, ("smiles", "scaffold")), strict=True
    ):
        molecule = Chem.MolFromSmiles(smiles)
        assert [(n["element"], n["charge"], n["hydrogens"], n["aromatic"]) for n in graph.nodes.values()] == [
            (a.GetSymbol(), a.GetFormalCharge(), a.GetTotalNumHs(), a.GetIsAromatic()) for a in molecule.GetAtoms()
        ]
        assert {frozenset((u, v)): kind for u, v, kind in graph.edges(data="bond")} == {
            frozenset((b.GetBeginAtomIdx(), b.GetEndAtomIdx())): str(b.GetBondType()).lower()
            for b in molecule.GetBonds()
        }
        assert scaffold == MurckoScaffoldSmiles(mol=molecule)


@pytest.mark.parametrize("as_written", [False, True])
def test_atoms_bonds_and_scaffolds_match_rdkit(as_written):
    graphs = lab.load(DIVERSE_SMILES, as_written=as_written)
    assert len(graphs) == len(DIVERSE_SMILES)
    check_against_rdkit(graphs)


@pytest.mark.parametrize(
    "equivalent_smiles",
    [
        ["CC(=O)O", "CC(=O)[O-].[Na+]", "[Na]OC(C)=O", "[Ca+2].[O-]C(C)=O.CC([O-])=O", "OC(C)=O.O"],
        ["CCN", "CC[NH3+].[Cl-]", "Cl.NCC", "Cc1ccc(cc1)S(=O)(=O)O.CCN", "[H]N([H])CC"],
        ["c1ccccc1[N+](=O)[O-]", "C1=CC=CC=C1N(=O)=O"],
        ["CS(C)=O", "C[S+](C)[O-]"],
        ["C[C@H](N)C(=O)O", "C[C@H]([NH3+])C([O-])=O", "N[C@@H](C)C(=O)O"],
    ],
)
def test_equivalent_smiles_have_equal_embeddings(model, equivalent_smiles):
    graphs = lab.load(equivalent_smiles)
    embeddings = model.transform(graphs)
    np.testing.assert_allclose(embeddings, embeddings[[0] * len(embeddings)], atol=1e-5)
    assert graphs.info["findings"]["duplicates"] == [list(range(len(equivalent_smiles)))]


@given(st.sampled_from(DIVERSE_SMILES), st.integers(1, 10**6))
def test_embeddings_are_invariant_to_atom_order(model, smiles, seed):
    embeddings = model.transform(lab.load([smiles, *Chem.MolToRandomSmilesVect(Chem.MolFromSmiles(smiles), 1, seed)]))
    np.testing.assert_allclose(embeddings[0], embeddings[1], atol=1e-5)


@pytest.mark.parametrize("pair", [["C[C@H](N)C(=O)O", "C[C@@H](N)C(=O)O"], ["C/C=C/C", "C/C=C\\C"]])
def test_stereoisomers_have_different_embeddings(model, pair):
    graphs = lab.load(pair)
    assert not np.allclose(*model.transform(graphs)) and "findings" not in graphs.info


def test_changes_and_skips_are_reported_by_row(write_file):
    path = write_file("a.csv", "smiles,label\nCCO,1\n\nC1CC,0\nCC[NH3+].[Cl-],1\n,1\nOCC,0\nC C,1\nCCé,0\nCCN,\n")
    graphs = lab.load(path)
    assert [item["row"] for item in graphs.info["skipped"]] == [4, 6, 8, 9]
    np.testing.assert_equal(graphs.labels, [1, 1, 0, np.nan])
    expected = {"salts_stripped": [5], "neutralised": [5], "duplicates": [[2, 7], [5, 10]], "label_conflicts": [[2, 7]]}
    assert graphs.info["findings"] == expected
    assert lab.load(path, as_written=True).sizes.tolist() == [3, 4, 3, 3]


@pytest.mark.parametrize(
    ("name", "text", "names", "labels"),
    [
        ("a.smi", "CCO ethyl alcohol\n# a comment\nOCC(O)C 1,2-diol\nCC\n", ["ethyl alcohol", "1,2-diol", "CC"], None),
        ("a.smi", "CCO\t7\nCCC\t9\n", ["7", "9"], None),
        ("a.smi", "SMILES Name pIC50\nCCO a 1.5\nCCC b 2\n", ["a", "b"], [1.5, 2]),
        ("a.txt", "CCO\nCCC\n", ["CCO", "CCC"], None),
        ("a.csv", "Canonical SMILES\nCCO\nCCC\n", ["CCO", "CCC"], None),
        ("a.csv", "CCO,1\nCCC,0\nCCN,1\n", ["CCO", "CCC", "CCN"], [1, 0, 1]),
        ("a.csv", "Drug ID,mol,% inhibition\nd1,CCO,1.5\nd2,CCC,2\n", ["d1", "d2"], [1.5, 2]),
        ("a.csv", "smiles,source,target\nCCO,lab,EGFR\nCCC,lab,EGFR\n", ["CCO", "CCC"], None),
        ("a.csv", "smiles,label,label\nCCO,1,2\nCCC,0,3\n", ["CCO", "CCC"], None),
        ("a.csv", ",smiles\n0,CCO\n1,CCC\n2,CCN\n", ["CCO", "CCC", "CCN"], None),
        ("a.csv", "smiles,label\nCCO,Active\nCCC,active\nCCN,NA\n", ["CCO", "CCC", "CCN"], ["Active", "Active", None]),
    ],
)
def test_name_and_label_columns_are_detected(write_file, name, text, names, labels):
    graphs = lab.load(write_file(name, text))
    assert graphs.names.tolist() == names
    assert (None if graphs.labels is None else graphs.labels.tolist()) == labels


def test_no_label_is_selected_among_several_candidates():
    frame = pd.DataFrame({"smiles": ["CCO", "CCC"], "expt": [1.5, 2], "Class": ["a", "b"], "scaffold": ["x", "y"]})
    graphs = lab.load(frame)
    assert graphs.labels is None and graphs.info["label_candidates"] == ["expt", "Class"]
    graphs = lab.load(frame, label="EXPT")
    assert graphs.labels.tolist() == [1.5, 2] and set(graphs.extras) == {
        "smiles",
        "scaffold",
        "Class",
        "scaffold (as given)",
    }
    assert lab.load(frame.drop(columns="Class"), label="none").labels is None
    with pytest.raises(ValueError, match=r"no column 'pIC50'.*expt, Class"):
        lab.load(frame, label="pIC50")


def test_censored_values_in_an_unrequested_column_do_not_raise(write_file):
    graphs = lab.load(write_file("a.csv", "smiles,IC50\nCCO,12.5\nCCC,>10000\nCCN,3\n"))
    assert graphs.labels is None and "'>10000' in row 3" in graphs.info["label_problem"]


def test_positional_labels_stay_aligned_after_skipped_rows():
    assert lab.load(["CCO", "oops", None, Chem.MolFromSmiles("CC")], labels=list("abcd")).labels.tolist() == ["a", "d"]


def test_hiv_and_muv_are_found_by_name(real_data):
    from graphcl_lab.data.dataset_registry import locate_source

    assert [locate_source(name).paths[0].name for name in ("hiv", "MUV")] == ["HIV.csv.gz", "muv.csv.gz"]


def test_reads_sdf_records_and_skips_invalid_ones(write_file):
    def build_record(smiles, title, value, v3000=False):
        molecule = Chem.AddHs(Chem.MolFromSmiles(smiles))
        molecule.SetProp("_Name", title)
        return f"{Chem.MolToMolBlock(molecule, forceV3000=v3000)}>  <pIC50>  (1)\n{value}\n\n$$$$\n"

    invalid = build_record("CC", "invalid", 2).replace(" C  ", " Qq ")
    text = (
        build_record("C[C@H](N)C(=O)O", "é", 1.5)
        + invalid
        + build_record("CCO", "", 3, True)
        + "\n"
        + build_record("CC", "last", 4)
    )
    graphs = lab.load(write_file("a.sdf", text.replace("\n", "\r\n")))
    assert graphs.names.tolist() == ["é", "CCO", "last"] and graphs.labels.tolist() == [1.5, 3, 4]
    assert graphs.extras["smiles"].tolist() == ["C[C@H](N)C(=O)O", "CCO", "CC"]
    assert [(item["row"], item["name"]) for item in graphs.info["skipped"]] == [(2, "invalid")]


def test_tables_in_a_directory_are_concatenated(write_file):
    graphs = lab.load(write_file("set", {"known.csv": "smiles,Label\nCCO,a\nCC,b\n", "new.csv": "SMILES\nCCN\n"}))
    assert graphs.labels.tolist() == ["a", "b", None] and graphs.extras["file"].tolist() == ["known", "known", "new"]


@pytest.mark.parametrize(
    ("name", "row_count", "skipped_count", "task_count"),
    [
        ("bbbp", 2050, 11, 1),
        ("ClinTox", 1484, 4, 2),
        ("BACE", 1513, 0, 1),
        ("tox21", 7831, 8, 12),
        pytest.param("toxcast", 8615, 18, 617, marks=pytest.mark.slow),
    ],
)
def test_moleculenet_data_sets_match_their_source_tables(real_data, name, row_count, skipped_count, task_count):
    graphs = lab.load(name)
    assert (len(graphs), len(graphs.info.get("skipped", []))) == (row_count - skipped_count, skipped_count)
    table = pd.read_csv(
        next(path for path in real_data.rglob("*.csv.gz") if path.name.lower().startswith(name.lower()))
    )
    expected = table.drop([item["position"] for item in graphs.info["skipped"]] if skipped_count else [])
    assert len(graphs.info["label_names"]) == task_count
    np.testing.assert_equal(graphs.labels.reshape(-1, task_count), expected[graphs.info["label_names"]].to_numpy())
    check_against_rdkit(graphs[:: len(graphs) // 200])
