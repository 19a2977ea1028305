"""Applies the options for direction, weights and sparsity to graphs from any source."""

from dataclasses import replace

from graphcl_core import Graphs
from graphcl_core.data import Columns
from graphcl_lab.data import features
from graphcl_lab.data.options import NONE, ReaderOptions
from graphcl_lab.data.read_result import ReadResult
from graphcl_lab.data.sparsification import keep_strongest_edges


def apply_edge_options(result: ReadResult, options: ReaderOptions) -> Graphs:
    """`strongest` ranks the weights after the direction is set, and before `weighted` discards them."""
    graphs, log = result.graphs, result.log
    is_legacy_network = features.is_legacy_reading(options) and result.node_frame is not None
    if tuple(options.edge_features) == (NONE,) or (is_legacy_network and not options.edge_features):
        graphs = replace(graphs, edge_features=Columns(graphs.num_edges))
    if options.directed is not None and options.directed != graphs.directed:
        edge_count, graphs = graphs.num_edges, graphs.with_direction(options.directed)
        if options.directed:
            log.add_note("The source is undirected, so each edge is used in both directions")
        else:
            merged_count = edge_count - graphs.num_edges
            suffix = f"; {merged_count:,} pairs of opposite edges are merged" * bool(merged_count)
            log.add_note(f"Direction is ignored{suffix}")
    if options.strongest:
        if graphs.edge_weights is None and "strongest" not in options.defaults:
            raise ValueError("--strongest ranks edges by weight, and these edges have no weights. Omit it.")
        edge_count, graphs = graphs.num_edges, keep_strongest_edges(graphs, options.strongest)
        log.add_note(
            f"Each node's {options.strongest} strongest edges are kept: {graphs.num_edges:,} of {edge_count:,}"
        )
    if not options.weighted and graphs.edge_weights is not None:
        log.add_note("Edge weights are ignored")
        graphs = replace(graphs, edge_weights=None)
    return graphs
