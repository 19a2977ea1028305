"""Short content hashes that are identical on every machine."""

import hashlib
import weakref

import numpy as np
from scipy.sparse import csr_array, issparse

from graphcl_core import Graphs, Nodes

_DATA_DIGESTS: weakref.WeakKeyDictionary[Graphs, str] = weakref.WeakKeyDictionary()


def compute_digest(*parts: object) -> str:
    """Hash `parts`: dense and sparse arrays, scalars, and lists, tuples and dicts of them."""
    hasher = hashlib.sha256()

    def update_hash(part: object) -> None:
        if isinstance(part, np.ndarray) and part.dtype != object:
            hasher.update(f"{part.dtype}{part.shape}".encode())
            hasher.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        elif issparse(part):
            matrix = csr_array(part)
            update_hash([matrix.shape, matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data])
        elif isinstance(part, dict):
            update_hash(sorted(part.items(), key=lambda item: str(item[0])))
        elif isinstance(part, list | tuple | np.ndarray):
            hasher.update(f"[{len(part)}".encode())
            for item in part:
                update_hash(item)
        else:
            hasher.update(f"{part!r};".encode())

    update_hash(parts)
    return hasher.hexdigest()[:16]


def compute_data_digest(graphs: Graphs) -> str:
    """Return a digest of the structure and features. Names and labels do not affect a run."""
    if isinstance(graphs, Nodes) and graphs not in _DATA_DIGESTS:
        _DATA_DIGESTS[graphs] = compute_digest(compute_data_digest(graphs.graph), graphs.node_ids)
    if graphs not in _DATA_DIGESTS:
        columns = [(part.arrays, part.categories) for part in (graphs.node_features, graphs.edge_features)]
        # The kind is part of the digests in stored runs. Without weights and direction, those stay valid.
        parts = [graphs.node_ptr, graphs.edges, columns, graphs.has_molecules]
        parts += [graphs.edge_weights, graphs.directed] * (graphs.edge_weights is not None or graphs.directed)
        _DATA_DIGESTS[graphs] = compute_digest(*parts)
    return _DATA_DIGESTS[graphs]
