"""Generated inputs of any size, in every format that the lab reads."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from PIL import Image
from rdkit import Chem
from scipy import io, sparse

import graphcl_lab as lab
from graphcl_core import Graphs

type Writer = Callable[[Path, int, int], object]  # directory, graph count, node count; returns a source for `load`


def generate_edges(graph_count: int, node_count: int) -> pd.DataFrame:
    """A ring with as many random chords, for each graph."""
    nodes = np.tile(np.arange(node_count), graph_count)
    targets = np.column_stack(
        [(nodes + 1) % node_count, np.random.default_rng(0).integers(node_count, size=len(nodes))]
    )
    graph = np.arange(graph_count).repeat(2 * node_count)
    return pd.DataFrame({"graph": graph, "source": nodes.repeat(2), "target": targets.ravel()})


def generate_graphs(graph_count: int, node_count: int, is_weighted: bool = False) -> Graphs:
    """With a type, coordinates and an intensity at each node."""
    table, rng, size = generate_edges(graph_count, node_count), np.random.default_rng(0), graph_count * node_count
    return Graphs.from_edges(
        [node_count] * graph_count,
        table[["source", "target"]].to_numpy() + node_count * table[["graph"]].to_numpy(),
        weights=rng.lognormal(size=len(table)) if is_weighted else None,
        node_features={"type": rng.integers(8, size=size)} | {name: rng.random(size) for name in ("x", "y", "ink")},
        labels=rng.integers(2, size=graph_count),
    )


def generate_smiles(graph_count: int, node_count: int) -> list[str]:
    """Chains of random units, of four atoms on average."""
    units = np.random.default_rng(0).choice(["CO", "C(=O)N", "C(C)CS", "c1ccc(F)cc1"], (graph_count, node_count // 4))
    return list(map("".join, units))


def generate_molecules(graph_count: int, node_count: int) -> Graphs:
    return lab.load(generate_smiles(graph_count, node_count))


def _list_networks(graph_count: int, node_count: int) -> list[nx.Graph]:
    return [nx.from_pandas_edgelist(rows) for _, rows in generate_edges(graph_count, node_count).groupby("graph")]


def _write_networks(suffix: str, write: Callable, directory: Path, graph_count: int, node_count: int) -> Path:
    for index, network in enumerate(_list_networks(graph_count, node_count)):
        write(nx.relabel_nodes(network, str), directory / f"{index}{suffix}")
    return directory


def _write_json(network: nx.Graph, path: Path) -> None:
    path.write_text(json.dumps(nx.node_link_data(network)))


def _write_matrix_market(network: nx.Graph, path: Path) -> None:
    io.mmwrite(path, nx.to_scipy_sparse_array(network))


def _write_sparse_matrix(network: nx.Graph, path: Path) -> None:
    sparse.save_npz(path, nx.to_scipy_sparse_array(network))


def _write_table(suffix: str, method: str, directory: Path, graph_count: int, node_count: int) -> Path:
    getattr(generate_edges(graph_count, node_count), method)(path := directory / f"edges{suffix}", index=False)
    return path


def _write_tu(directory: Path, graph_count: int, node_count: int) -> Path:
    graphs = generate_graphs(graph_count, node_count)
    for part, table in {"A": graphs.edges + 1, "graph_indicator": graphs.graph_of_node + 1}.items():
        np.savetxt(directory / f"SAMPLE_{part}.txt", table, "%d", ",")
    return directory


def _write_smiles(directory: Path, graph_count: int, node_count: int) -> Path:
    (path := directory / "molecules.smi").write_text("\n".join(generate_smiles(graph_count, node_count)))
    return path


def _write_sdf(directory: Path, graph_count: int, node_count: int) -> Path:
    with Chem.SDWriter(str(path := directory / "molecules.sdf")) as writer:
        for molecule in map(Chem.MolFromSmiles, generate_smiles(graph_count, node_count)):
            molecule.AddConformer(Chem.Conformer(molecule.GetNumAtoms()))  # or the writer would compute a layout
            writer.write(molecule)
    return path


def _write_dense_matrices(directory: Path, graph_count: int, node_count: int) -> Path:
    """The number of entries is proportional to `node_count`."""
    side = round((12 * node_count) ** 0.5)
    matrices = np.random.default_rng(0).normal(size=(graph_count, side, side))
    np.save(path := directory / "matrices.npy", matrices + matrices.mT)
    return path


def _write_images(directory: Path, graph_count: int, node_count: int) -> Path:
    """The number of pixels is proportional to `node_count`."""
    side = round((26 * node_count) ** 0.5)
    for index, pixels in enumerate(np.random.default_rng(0).integers(256, size=(graph_count, 6, 6), dtype=np.uint8)):
        Image.fromarray(pixels).resize((side, side)).save(directory / f"{index}.png")
    return directory


WRITERS: dict[str, Writer] = {
    "CSV": partial(_write_table, ".csv", "to_csv"),
    "Parquet": partial(_write_table, ".parquet", "to_parquet"),
    "Excel": partial(_write_table, ".xlsx", "to_excel"),
    "GraphML": partial(_write_networks, ".graphml", nx.write_graphml),
    "GEXF": partial(_write_networks, ".gexf", nx.write_gexf),
    "GML": partial(_write_networks, ".gml", nx.write_gml),
    "Pajek": partial(_write_networks, ".net", nx.write_pajek),
    "JSON": partial(_write_networks, ".json", _write_json),
    "MTX": partial(_write_networks, ".mtx", _write_matrix_market),
    "Sparse NPZ": partial(_write_networks, ".npz", _write_sparse_matrix),
    "Dense NPY": _write_dense_matrices,
    "TUDataset": _write_tu,
    "SMILES": _write_smiles,
    "SDF": _write_sdf,
    "PNG": _write_images,
    "networkx": lambda _, *sizes: _list_networks(*sizes),
    "PyG": lambda _, *sizes: generate_graphs(*sizes).to_pyg(),
}
