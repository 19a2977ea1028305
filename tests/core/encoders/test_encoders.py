"""The reference encoders against PyTorch Geometric, given the same views and weights."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.data import Batch
from torch_geometric.nn import GCNConv, GINConv, global_add_pool, global_mean_pool
from torch_geometric.utils import scatter

from graphcl_core import AttrMask, EdgePerturb, GraphCL, NodeDrop, nt_xent
from graphcl_core.registry import ENCODERS

NAMES = ["gin", "gine", "gcn", "tempered", "resgcn", "molecular", "structure2vec"]


def embed_with_pyg(encoder, name, readout, graphs, model):
    batch = Batch.from_data_list(graphs.to_pyg())
    batch.x = torch.from_numpy(model.node_encoding_.encode(graphs.node_features))
    x, pooled, edges, edge_attr = batch.x.double(), [], batch.edge_index, batch.edge_attr.double()
    gin, gcn = GINConv(nn.Identity()), GCNConv(1, 1, bias=False)
    gcn.lin = nn.Identity()

    def pool(x):
        return (global_add_pool if readout == "sum" else global_mean_pool)(x, batch.batch)

    def sum_at_nodes(messages):
        return scatter(messages, edges[1], dim_size=batch.num_nodes)

    if name == "structure2vec":
        states = encoder.input_linear(x).relu()
        for _ in range(encoder.layers):
            states = (encoder.neighbor_linear(sum_at_nodes(states[edges[0]])) + encoder.input_linear(x)).relu()
        return pool(states)
    if name == "resgcn":
        x = encoder.linears[0](encoder.norms[0](x)).relu()
        for norm, linear in zip(encoder.norms[1:], encoder.linears[1:], strict=True):
            x = linear(gcn(norm(x), edges)).relu()
        return encoder.output(pool(x))
    if name == "tempered":
        degrees = 1 + sum_at_nodes(torch.ones(edges.shape[1], 1)).double()
        bins = [np.interp(degrees.log().numpy(), np.linspace(0, 6, 24), row) for row in np.eye(24)]
        for layer, (mlp, norm) in enumerate(zip(encoder.mlps, encoder.norms, strict=True)):
            x = gin(x, edges) / degrees.sqrt()
            x = norm(mlp(x if layer else torch.cat([sum_at_nodes(edge_attr), *map(torch.tensor, bins), x], 1))).relu()
            pooled.append(pool(x))
        return torch.cat(pooled, dim=1).asinh()
    if name == "molecular":
        x = encoder.atoms(x)
        for layer, (norm, edge_linear) in enumerate(zip(encoder.norms, encoder.edge_linears, strict=True)):
            x = gin(x.relu() if layer else x, edges) + sum_at_nodes(edge_attr @ edge_linear.weight.T) + edge_linear.bias
            x = norm(encoder.output_linears[layer](encoder.hidden_linears[layer](x).relu()))
        return pool(x)
    for layer, norm in enumerate(encoder.norms):
        if name == "gcn":
            x = encoder.linears[layer](gcn(x, edges))
        else:
            edge_terms = sum_at_nodes(encoder.edge_linears[layer](edge_attr)) if name == "gine" else 0
            x = encoder.mlps[layer](gin(x, edges) + edge_terms)
        x = norm(x.relu())
        pooled.append(pool(x))
    return torch.cat(pooled, dim=1)


@pytest.mark.parametrize("features", [[], ["kind", "value"]])
@pytest.mark.parametrize(("encoder", "readout"), [("gin", "mean"), *((name, "sum") for name in NAMES)])
def test_embeddings_loss_gradients_and_statistics_equal_pyg(make_graphs, features, encoder, readout):
    graphs, settings = make_graphs(features), {"width": 8, "epochs": 2, "device": "cpu", "backend": "reference"}
    model = GraphCL(encoder=encoder, readout=readout, **settings).fit(graphs)
    embeddings, method = model.transform(graphs), model.method_.double().train()
    oracle = copy.deepcopy(method)
    expected = embed_with_pyg(oracle.encoder.eval(), encoder, readout, graphs, model).detach()
    np.testing.assert_allclose(embeddings, expected, rtol=1e-3, atol=1e-4 * max(expected.abs().max(), 1))

    views = [NodeDrop(0.3)(AttrMask()(graphs, 0).graphs, 1).graphs, EdgePerturb()(graphs, 2).graphs]
    loss = model.contrast(*views)["loss"]
    z1, z2 = (oracle.head(embed_with_pyg(oracle.encoder.train(), encoder, readout, view, model)) for view in views)
    expected_loss = (nt_xent(z1, z2) + nt_xent(z2, z1)) / 2
    torch.testing.assert_close(loss, expected_loss)
    gradients = (torch.autograd.grad(a, b.parameters()) for a, b in ((loss, method), (expected_loss, oracle)))
    torch.testing.assert_close(*gradients, rtol=1e-6, atol=1e-6)
    torch.testing.assert_close(list(method.buffers()), list(oracle.buffers()))


@pytest.mark.parametrize("encoder", ENCODERS)
def test_graph_embeddings_are_pooled_node_embeddings(make_graphs, encoder):
    graphs = make_graphs(["kind", "x", "y"])
    model = GraphCL(encoder=encoder, width=8, epochs=0, device="cpu", backend="reference").fit(graphs)
    nodes = model.encoder_.embed_nodes(batch := model.batch(graphs))
    assert nodes.shape == (graphs.num_nodes, model.embedding_size_)
    np.testing.assert_allclose(model.encoder_.pool([nodes], batch).detach(), model.transform(graphs), atol=1e-5)
