import gzip
import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import torch
from scipy import sparse

import graphcl_lab as lab
from graphcl_lab.data import limits
from graphcl_lab.data.options import AmbiguousInputError


def generate_matrix(seed, size=6, directed=False, density=1.0):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(size, size)).round(4) * (rng.random((size, size)) < density)
    matrix[0, 1], matrix[1, 0] = 0.5, -0.25
    np.fill_diagonal(matrix, 0)
    return matrix if directed else np.triu(matrix) + np.triu(matrix).T


def generate_stack(count=4, **options):
    return np.stack([generate_matrix(seed, **options) for seed in range(count)])


def to_dense(graphs):
    matrices = []
    for graph in graphs:
        matrix = np.zeros((graph.num_nodes, graph.num_nodes))
        matrix[tuple(graph.edges.T)] = graph.get_weights()
        matrices.append(matrix if graph.directed else matrix + matrix.T)
    return matrices


def assert_matrices(graphs, expected):
    assert graphs.directed == any((matrix != matrix.T).any() for matrix in expected)
    for actual, matrix in zip(to_dense(graphs), expected, strict=True):
        np.testing.assert_allclose(actual, matrix, atol=1e-5)


def encode(save, *arguments, **options):
    save(buffer := io.BytesIO(), *arguments, **options)
    return buffer.getvalue()


def to_frame(matrix):
    names = [f"area {chr(97 + index)}" for index in range(len(matrix))]
    return pd.DataFrame(matrix, names, names)


def blank_diagonal(matrix):
    return np.where(np.eye(len(matrix)), np.nan, matrix)


WRITERS = {
    "plain.npy": lambda matrix: encode(np.save, matrix),
    "packed.npy.gz": lambda matrix: gzip.compress(encode(np.save, matrix)),
    "fisher.npy": lambda matrix: encode(np.save, matrix + np.diag([np.inf] * len(matrix))),
    "dense.npz": lambda matrix: encode(np.savez, matrix),
    "csr.npz": lambda matrix: encode(sparse.save_npz, sparse.csr_matrix(matrix)),
    "coordinate.mtx": lambda matrix: encode(scipy.io.mmwrite, sparse.coo_array(matrix)),
    "array.MTX": lambda matrix: encode(scipy.io.mmwrite, matrix).replace(b"\n", b"\r\n\r\n"),
    "spaces.txt": lambda matrix: encode(np.savetxt, matrix + np.eye(len(matrix)), header="Pearson r"),
    "bare.csv": lambda matrix: to_frame(matrix).to_csv(header=False, index=False),
    "blank.csv": lambda matrix: to_frame(blank_diagonal(matrix)).to_csv(header=False, index=False),
    "named.csv": lambda matrix: "Subject 7, at rest\n\n" + to_frame(blank_diagonal(matrix)).to_csv(),
    "numbered.csv": lambda matrix: pd.DataFrame(matrix).to_csv(),
    "numbered_header.csv": lambda matrix: pd.DataFrame(matrix).to_csv(index=False),
    "header.tsv": lambda matrix: to_frame(matrix).to_csv(sep="\t", index=False),
    "row_names.csv": lambda matrix: to_frame(matrix).to_csv(header=False),
    "permuted.csv": lambda matrix: to_frame(matrix).iloc[:, ::-1].to_csv(index_label="name"),
    "german.csv": lambda matrix: to_frame(matrix).to_csv(sep=";", decimal=","),
    "german.txt": lambda matrix: to_frame(matrix).to_csv(sep=" ", decimal=",", header=False, index=False),
    "r.txt": lambda matrix: to_frame(blank_diagonal(matrix)).to_csv(sep=" ", index_label=False, na_rep="NA"),
    "book.xlsx": lambda matrix: encode(to_frame(matrix).to_excel, startrow=2, startcol=1, engine="xlsxwriter"),
    "frame.parquet": lambda matrix: to_frame(matrix).to_parquet(),
}


@pytest.mark.parametrize("name", WRITERS)
def test_matrix_survives_a_round_trip(write_file, name):
    rng = np.random.default_rng(0)
    for seed in range(4):
        matrix = generate_matrix(seed, rng.integers(3, 12), directed=seed % 2, density=rng.uniform(0.3, 1))
        assert_matrices(lab.load(write_file(name, WRITERS[name](matrix))), [matrix])


@pytest.mark.parametrize("mask", [np.tri(6), np.tri(6, k=-1), np.tri(6).T, np.tri(6, k=-1).T])
@pytest.mark.parametrize("has_names", [False, True])
def test_one_triangle_is_undirected(write_file, mask, has_names):
    matrix = generate_matrix(0)
    text = to_frame(np.where(mask, matrix, np.nan)).to_csv(header=has_names, index=has_names)
    ragged = "\n".join(line.rstrip(",") for line in text.splitlines())
    for source in (write_file("a.csv", text), write_file("b.csv", ragged), matrix * mask):
        assert_matrices(lab.load(source), [matrix])


def test_triangular_acyclic_graph_stays_directed():
    assert_matrices(lab.load(np.eye(6, k=1) * 2), [np.eye(6, k=1) * 2])
    assert_matrices(lab.load(triangle := np.triu(generate_matrix(0)), directed=True), [triangle])


def test_stacks_and_lists_give_the_same_graphs():
    stack = generate_stack()
    noisy = stack + np.random.default_rng(0).normal(0, 1e-8, stack.shape)
    tensor = torch.tensor(stack, requires_grad=True)
    lists = [list(map(convert, stack)) for convert in (np.array, sparse.csr_array, sparse.lil_matrix, to_frame)]
    for source in (stack, noisy, stack.T, stack[:, None], tensor, tensor.to_sparse(), list(tensor), *lists):
        assert_matrices(lab.load(source), stack)
    assert_matrices(lab.load((cube := generate_stack(6)).T), cube)
    assert_matrices(lab.load(mixed := [generate_matrix(0, 3), generate_matrix(1, 5, directed=True)]), mixed)


def test_arrays_that_could_be_images_need_the_option():
    stack = np.random.default_rng(0).random((3, 8, 8))
    with pytest.raises(AmbiguousInputError, match="--arrays images or --arrays matrices"):
        lab.load(stack)
    assert_matrices(lab.load(stack, arrays="matrices"), stack * (1 - np.eye(8)))
    for source, options in ((stack, {"arrays": "images"}), ((stack * 255).astype(np.uint8), {})):
        assert lab.load(source, **options).info["kind"] == "superpixels"
    assert lab.load(stack * (1 - np.eye(8))).directed


def test_small_square_table_is_not_misread(write_file):
    assert lab.load(write_file("triangle.txt", "1 2 0.5\n2 3 0.2\n3 1 0.7\n")).node_names.tolist() == ["1", "2", "3"]
    assert_matrices(lab.load(write_file("path.txt", "0 1 0\n1 0 1\n0 1 0\n")), [np.eye(3, k=1) + np.eye(3, k=-1)])
    with pytest.raises(AmbiguousInputError, match="adjacency matrix or an edge list"):
        lab.load(path := write_file("either.txt", text := "0 2 3\n1 0 4\n3 4 0\n"))
    assert lab.load(path, arrays="matrices").num_nodes == 3
    assert lab.load(path, source_column=1, target_column=2).num_nodes == 5
    assert lab.load(
        write_file("set", {"a.txt": text, "b.txt": WRITERS["spaces.txt"](generate_matrix(0))})
    ).sizes.tolist() == [3, 6]


def test_npz_holds_labels_names_and_splits(write_file):
    stack, labels = generate_stack(), np.array([1, 0, 0, 1])
    content = encode(np.savez, X=stack, y=labels, subject=list("aabb"), regions=list("uvwxyz"))
    graphs = lab.load(write_file("a.npz", content))
    assert graphs.labels.tolist() == [1, 0, 0, 1] and graphs.extras["subject"].tolist() == list("aabb")
    assert graphs[0].node_names.tolist() == list("uvwxyz")
    parts = {"X_train": stack[:3], "y_train": labels[:3], "X_test": stack[3:], "y_test": labels[3:]}
    directory = write_file("set", {f"{key}.npy": encode(np.save, array) for key, array in parts.items()})
    for graphs in map(lab.load, (write_file("b.npz", encode(np.savez, **parts)), directory)):
        assert sorted(zip(graphs.extras["split"], graphs.labels, strict=True)) == [
            ("test", 1),
            ("train", 0),
            ("train", 0),
            ("train", 1),
        ]
    with pytest.raises(AmbiguousInputError, match="several stacks"):
        lab.load(path := write_file("c.npz", encode(np.savez, rest=stack, task=-stack)))
    assert_matrices(lab.load(path, sheet="task"), -stack)


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.csv", "subject,label\ns9,x\ns7,y\ns8,y\ns1,z\n"),
        ("a.csv", "id,label\n4,z\n3,y\n2,y\n1,x\n"),
        ("a.csv", "id,label\n3,z\n2,y\n1,y\n0,x\n"),
        ("a.npy", encode(np.save, list("xyyz"))),
    ],
)
def test_labels_of_a_stack_follow_their_numbering_or_order(write_file, name, content):
    assert lab.load(generate_stack(), labels=write_file(name, content)).labels.tolist() == list("xyyz")
    with pytest.raises(ValueError, match=r"4 (rows|labels)"):
        lab.load(generate_stack(3), labels=write_file(name, content))


@pytest.mark.parametrize("corrupt", ["garbage,text\nin,two\n", WRITERS["named.csv"](generate_matrix(0))[:200], ""])
def test_corrupt_matrix_in_a_directory_is_skipped(write_file, corrupt):
    files = {f"sub-{index}_fc.csv": to_frame(matrix).to_csv() for index, matrix in enumerate(generate_stack())}
    files |= {"sub-2_fc.csv": corrupt, "participants.tsv": "participant_id\tdiagnosis\nsub-3\tx\nsub-0\ty\nsub-1\tx\n"}
    graphs = lab.load(write_file("set.zip", files))
    assert_matrices(graphs, generate_stack()[[0, 1, 3]])
    assert graphs.labels.tolist() == ["y", "x", "x"]
    assert [(item["row"], item["position"]) for item in graphs.info["skipped"]] == [("sub-2_fc.csv", 2)]


def test_matrices_mix_with_graph_files_and_stray_arrays_are_ignored(write_file):
    files = {
        "a.gml": "\n".join(nx.generate_gml(nx.path_graph(3))),
        "b.txt": "0 1\n",
        "out.npy": encode(np.save, np.ones((2, 9))),
    }
    graphs = lab.load(
        write_file("set", files | {"c.mtx": "%MatrixMarket matrix coordinate pattern symmetric\n5 5 1\n2 1\n"})
    )
    assert graphs.sizes.tolist() == [3, 2, 5] and not graphs.info.get("skipped")


def test_shared_nodes_are_a_removable_feature():
    stack = generate_stack()
    assert lab.load(stack).node_features["matrix row"].tolist() == list("012345") * 4
    assert list(lab.load(list(map(to_frame, stack))).node_features.arrays) == ["matrix row name"]
    assert list(lab.load(stack, features="none").node_features.arrays) == ["constant"]
    assert "matrix row" not in lab.load([stack[0], generate_matrix(0, 4)]).node_features.arrays
    assert "matrix row" not in lab.load(stack > 0).node_features.arrays
    assert list(lab.load(stack[0], features="matrix row").node_features.arrays) == ["matrix row"]
    assert (
        lab.load(stack, nodes=pd.DataFrame({"lobe": list("aabbcc")})).node_features["lobe"].tolist()
        == list("aabbcc") * 4
    )


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.npy", encode(np.save, np.ones((3, 2))), "square matrix"),
        ("a.npy", encode(np.save, np.full((3, 3), np.inf)), "row 1, column 2"),
        ("a.npz", encode(np.savez, X=generate_stack(), y=[{}] * 4), "never loaded"),
        ("a.npz", encode(np.savez, X=generate_stack(), y=[0, 1]), "4 graphs"),
        ("a.npz", encode(np.savez, format="csr", shape=[2, 2], data=[1], indices=[99], indptr=[0, 1, 1]), "truncated"),
        ("a.mtx", "%%MatrixMarket matrix coordinate real general\n3 3 2\n1 2 1\n", "Cannot read Matrix Market"),
        ("a.mtx", f"%%MatrixMarket matrix coordinate real general\n3 3 {limits.LIMITS['edge rows'] + 1}\n", "limit"),
        ("a.csv", to_frame(generate_matrix(0))[:4].to_csv(), "4 rows for the 6 columns"),
        ("a.csv", to_frame(generate_matrix(0)).to_csv() + "Total,1,2,3,4,5,6", "Unmatched names: Total"),
        ("a.csv", to_frame(generate_matrix(0)).to_csv().replace("0.5,", "high,"), "'high' in row area a"),
        ("a.txt", "0.5\n0.2 0.3\n0.1 0.7 0.4\n", "may omit its diagonal"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "content",
)
def test_invalid_matrix_is_refused_with_its_cause(write_file, name, content, message):
    with pytest.raises(ValueError, match=message):
        lab.load(write_file(name, content))
