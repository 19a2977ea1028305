"""Divides molecules at their acyclic single bonds, and graphs without bond types at their bridges."""

from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from graphcl_core.data import Columns, Graphs, View, compile_kernel, hash_splitmix64

BOND_TYPES = {"single", "double", "triple", "aromatic"}
FEATURE_CHANGES = {"hydrogens": 1, "degree": -1}  # of an atom, for each bond that it loses


class Fragments(NamedTuple):
    """A fragment is a ring system, a group that multiple bonds join, or one atom. With `bonds` they form a forest."""

    ptr: np.ndarray  # graph g owns the fragments `ptr[g]:ptr[g + 1]`
    of_node: np.ndarray  # [nodes]: each node's fragment
    has_ring: np.ndarray  # bool [fragments]
    bonds: np.ndarray  # [bonds, 2]: the endpoints of the edges between fragments

    @property
    def edges(self) -> np.ndarray:
        """`bonds` as pairs of fragments."""
        return self.of_node[self.bonds]


_FRAGMENTS: WeakKeyDictionary[Graphs, Fragments] = WeakKeyDictionary()  # every epoch augments the same graphs


def find_fragments(graphs: Graphs) -> Fragments:
    if graphs not in _FRAGMENTS:
        simple = graphs.with_direction(False)
        of_node, has_ring, bonds = _label_fragments(*simple.adjacency, simple.edges, _mask_single_bonds(simple))
        ptr = np.append(of_node[graphs.node_ptr[:-1]], len(has_ring))
        _FRAGMENTS[graphs] = Fragments(ptr, of_node, has_ring, bonds)
    return _FRAGMENTS[graphs]


def drop_fragments(graphs: Graphs, fragments: Fragments, is_dropped: np.ndarray) -> View:
    """Remove the fragments in the mask `is_dropped`. A hydrogen replaces each bond that is cut."""
    dropped_nodes, columns = is_dropped[fragments.of_node], graphs.node_features
    view, (first, second) = View.edit(graphs, drop_nodes=dropped_nodes), fragments.bonds.T
    is_cut = dropped_nodes[first] != dropped_nodes[second]
    atoms, cut_counts = np.unique(np.where(dropped_nodes[first], second, first)[is_cut], return_counts=True)
    for name in FEATURE_CHANGES.keys() & columns.arrays.keys():
        columns = _add_to_rows(columns, name, atoms, FEATURE_CHANGES[name] * cut_counts)
    if "none" in (labels := columns.categories.get("chirality", ())):  # the label ranked the lost substituent
        codes = columns.arrays["chirality"].copy()
        codes[atoms] = np.where(codes[atoms] < 0, -1, labels.index("none"))
        columns = replace(columns, arrays=columns.arrays | {"chirality": codes})
    return replace(view, features=columns) if len(atoms) else view


def _add_to_rows(columns: Columns, name: str, rows: np.ndarray, increments: np.ndarray) -> Columns:
    """Categories change only if a sum is not among them, since views with equal categories concatenate faster."""
    array, values = columns.get_dense(name).copy(), columns.categories.get(name)
    if values is None:
        array[rows] += increments[:, None]
        return replace(columns, arrays=columns.arrays | {name: array})
    if not values or not set(map(type, values)) <= {int, float}:
        return columns
    is_present = array[rows] >= 0
    sums, indices = np.unique((np.array(values)[array[rows]] + increments)[is_present], return_inverse=True)
    values += tuple(value for value in sums.tolist() if value not in values)
    array[rows[is_present]] = np.array([values.index(value) for value in sums.tolist()], int)[indices]
    return Columns(columns.size, columns.arrays | {name: array}, columns.categories | {name: values})


def _mask_single_bonds(graphs: Graphs) -> np.ndarray:
    """A single bond between opposite charges, as in a nitro group, counts as a double bond."""
    types = [str(value).lower() for value in graphs.edge_features.categories.get("bond", ())]
    if BOND_TYPES.isdisjoint(types):
        return np.ones(graphs.num_edges, bool)
    is_single = np.array([*(name == "single" for name in types), True])[graphs.edge_features.arrays["bond"]]
    if graphs.node_features.numeric_widths.get("charge") == 1:
        charges = graphs.node_features.get_numbers("charge")[:, 0]
        is_single &= ~(charges[graphs.edges[:, 0]] * charges[graphs.edges[:, 1]] < 0)
    return is_single


@compile_kernel
def _label_fragments(ptr: np.ndarray, neighbors: np.ndarray, edges: np.ndarray, is_single: np.ndarray) -> tuple:
    """An edge of a spanning forest is a bridge if no other edge leaves the subtree below it.

    Each other edge XORs a 64-bit hash into both endpoints, so the hashes in such a subtree cancel.
    """
    node_count = len(ptr) - 1
    parents, order, head, tail = np.full(node_count, -1, np.int32), np.empty(node_count, np.int32), 0, 0
    for root in range(node_count):  # breadth-first search; a root is its own parent
        if parents[root] < 0:
            parents[root] = order[tail] = root
            tail += 1
        while head < tail:
            node = order[head]
            head += 1
            for index in range(ptr[node], ptr[node + 1]):
                neighbor = neighbors[index]
                if parents[neighbor] < 0:
                    parents[neighbor], order[tail] = node, neighbor
                    tail += 1
    hashes, can_cut = np.zeros(node_count, np.uint64), np.ones(node_count, np.bool_)
    for row in range(len(edges)):
        u, v = edges[row, 0], edges[row, 1]
        if parents[u] == v or parents[v] == u:
            can_cut[u if parents[u] == v else v] = is_single[row]
        else:
            hashes[u] ^= hash_splitmix64(np.uint64(row))
            hashes[v] ^= hash_splitmix64(np.uint64(row))
    for node in order[::-1]:
        hashes[parents[node]] ^= hashes[node]
    of_node, has_ring = np.empty(node_count, np.int32), np.zeros(node_count, np.bool_)
    bonds, bond_count, fragment_count = np.empty((node_count, 2), np.int32), 0, 0
    for node in order:
        if hashes[node] == 0 and can_cut[node]:
            of_node[node] = fragment_count
            fragment_count += 1
            bonds[bond_count, 0], bonds[bond_count, 1] = parents[node], node
            bond_count += parents[node] != node
        else:
            of_node[node] = of_node[parents[node]]
            has_ring[of_node[node]] |= hashes[node] != 0
    return of_node, has_ring[:fragment_count], bonds[:bond_count]
