import networkx as nx
import numpy as np
import pytest

from graphcl_core import Graphs


@pytest.fixture(scope="session")
def make_graphs():
    """24 random graphs of 1 to 15 nodes, with the given node features and one edge feature.

    `weights` is "discrete" or "continuous".
    """

    def make(features=("kind", "value"), weights=None, directed=False):
        rng, graphs = np.random.default_rng(0), []
        for seed in range(24):
            graph = nx.gnp_random_graph(int(rng.integers(1, 16)), 0.25, seed=seed, directed=directed)
            for attributes in graph.nodes.values():
                attributes.update({"kind": int(rng.integers(2)), "value": rng.uniform(-1, 1)})
            for node, point in enumerate(np.random.default_rng(seed).normal(size=(len(graph), 2))):
                graph.nodes[node].update(zip("xy", point, strict=True))
            for attributes in graph.edges.values():
                attributes["bond"] = "sd"[rng.integers(2)]
                if weights:
                    attributes["weight"] = rng.choice([-1.0, 2.0]) if weights == "discrete" else rng.normal(1, 1)
            graphs.append(graph)
        return Graphs.from_networkx(graphs, features=list(features))

    return make


@pytest.fixture(scope="session")
def molecules():
    """23 molecules with fused and spiro rings, linkers, charged groups and stereocenters, and some without rings."""
    smiles = """
        C CC CCCCO CC(C)(C)C C=CC#N OCC(=O)C[N+](C)(C)C c1ccccc1 Cn1cccc1 C1CCC2(C1)CCOC2 C1C2CC3CC1CC(C2)C3
        CC(=O)Oc1ccccc1C(=O)O CC(C)Cc1ccc(cc1)[C@@H](C)C(=O)O Cn1cnc2c1c(=O)n(C)c(=O)n2C O=[N+]([O-])c1ccc(Cl)cc1
        Cc1cc(NS(=O)(=O)c2ccc(N)cc2)no1 C/C(=C/c1ccccc1)c1ccncc1 CN(C)CCOC(c1ccccc1)c1ccccc1 CCOP(=S)(OCC)SCSCC
        N[C@@H](Cc1c[nH]c2ccccc12)C(=O)O C[n+]1ccccc1 [O-][n+]1ccccc1C FC(F)(F)C1CC1=CC CCN=[N+]=[N-]
    """
    return Graphs.of(smiles.split())
