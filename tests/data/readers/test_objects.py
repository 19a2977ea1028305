import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphcl_lab as lab
from graphcl_core import GraphCL


def test_reads_networkx_pyg_and_dataframe_objects():
    ring, star = nx.cycle_graph([(0, 0), 1, "1"]), nx.star_graph(3)
    ring.graph["label"], star.graph["label"] = "ring", "star"
    graphs = lab.load([ring, star])
    assert graphs.labels.tolist() == ["ring", "star"] and list(graphs.to_networkx()[0]) == [(0, 0), 1, "1"]
    model = GraphCL(epochs=0).fit(graphs)
    np.testing.assert_array_equal(model.transform(graphs), model.transform([ring, star]))
    assert lab.load({"a": ring, "b": star}, labels={"b": 1, "a": 0}).labels.tolist() == [0, 1]
    assert lab.load(pd.DataFrame({"graph": [ring, star], "label": [7, 8]})).labels.tolist() == [7, 8]
    assert lab.load(graphs.to_pyg(), labels=["x", None]).labels[0] == "x"
    assert lab.load([nx.to_pandas_edgelist(star), nx.to_pandas_edgelist(nx.path_graph(2))]).sizes.tolist() == [4, 2]


@pytest.mark.parametrize("source", [7, None, [], [7], np.zeros((4, 2)), pd.DataFrame(), [nx.Graph()], ""])
def test_unsupported_object_raises_value_error(source):
    with pytest.raises(ValueError):
        lab.load(source)
