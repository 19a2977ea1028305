"""The batches of an epoch at node level: the whole graph if it is small enough, and else sampled neighborhoods."""

from collections.abc import Iterator

import numpy as np

from graphcl_core.data import GraphBatch, Graphs, Nodes
from graphcl_core.loader import ViewLoader, count_batches, sample_batches

MAX_WHOLE_NODES, MAX_WHOLE_EDGES = 50_000, 500_000
FANOUTS = (5, 3)  # neighbors that are drawn for each node, hop by hop


def count_node_batches(nodes: Graphs, batch_size: int) -> int:
    fits = nodes.whole.num_nodes <= MAX_WHOLE_NODES and nodes.whole.num_edges <= MAX_WHOLE_EDGES
    return 1 if fits else count_batches(nodes.num_nodes, batch_size)


def sample_neighborhoods(graph: Graphs, targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The sorted indices of `targets` and of random neighbors, as in GraphSAGE (Hamilton et al. 2017)."""
    (ptr, neighbors), hops = graph.adjacency, [targets]
    for fanout in FANOUTS:
        frontier = hops[-1][graph.degrees[hops[-1]] > 0].repeat(fanout)
        hops.append(np.unique(neighbors[rng.integers(ptr[frontier], ptr[frontier + 1])]))
    return np.unique(np.concatenate(hops))


class NodeLoader(ViewLoader):
    """A batch has at most `batch_size` target nodes, so a loss compares no more than these."""

    graphs: Nodes

    def __len__(self) -> int:
        return count_node_batches(self.graphs, self.batch_size)

    def __iter__(self) -> Iterator[GraphBatch]:
        nodes, is_sampled = self.graphs, count_node_batches(self.graphs, 1) > 1
        batches = sample_batches(len(nodes), self.batch_size, self.rng)
        for indices in batches if is_sampled else [np.concatenate(batches)[: self.batch_size]]:
            graph, targets = nodes.graph, np.sort(nodes.node_ids[indices])
            if is_sampled:
                node_ids = sample_neighborhoods(graph, targets, self.rng)
                graph, targets = nodes.take_subgraph(node_ids), np.searchsorted(node_ids, targets)
            views = self.sample_views(graph)
            targets = targets[np.all([view.kept_nodes[targets] for view in views], axis=0)]
            if len(targets) < 2:
                raise ValueError("Fewer than 2 nodes are left in both views. Lower the strength of the views.")
            rows = np.cumsum([view.kept_nodes for view in views]).reshape(len(views), -1)[:, targets] - 1
            batch = self.batch_class.collate(Graphs.concat([view.graphs for view in views]), self.spec, len(views))
            yield batch.select_targets(rows.ravel())
