"""Interprets a click on a drawn node or edge."""

from collections.abc import Mapping

from graphcl_lab.figures.graph_layout import GraphLayout

type Edits = Mapping[str, tuple[int, ...]]  # the indices "removed_nodes" and "removed_edges"


def toggle_element(layout: GraphLayout, edits: Edits, element: str) -> tuple[Edits, str]:
    """Return the change that removes or restores "node:INDEX" or "edge:INDEX"; or no change, and the reason."""
    kind, index = element.split(":")
    removed = set(edits[f"removed_{kind}s"]) ^ {int(index)}
    if kind == "node" and layout.neighborhood and layout.neighborhood.center in removed:
        return {}, "This is the node that is embedded, so it stays. Remove another."
    if kind == "node" and len(removed) == layout.graph.num_nodes:
        return {}, "This is the last node, and a graph needs one, so it stays."
    return {f"removed_{kind}s": tuple(sorted(removed))}, ""
