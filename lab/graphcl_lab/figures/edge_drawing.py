"""Renders weighted or directed edges in SVG: width for |weight|, dashes for a negative sign, arrows for direction."""

from collections import defaultdict

import numpy as np

from graphcl_core import View
from graphcl_lab.figures.graph_layout import GraphLayout
from graphcl_lab.figures.theme import DISABLED_COLOR, ORANGE, TEAL, VIOLET

MAX_RELATIVE_WEIGHT = 1.6  # times the layout's `weight_scale`; an outlier would otherwise cover its neighbors
CURVATURE = 0.16  # of the two arcs of a mutual pair, relative to their length


class EdgeRenderer:
    """`stroke` is the width of an unweighted edge, and `radius` that of a node."""

    def __init__(self, layout: GraphLayout, view: View, stroke: float, radius: float) -> None:
        self.layout, self.view, self.stroke, self.radius = layout, view, stroke, radius
        self.is_weighted = layout.graph.edge_weights is not None
        self._drawn_keys = _to_keys(np.concatenate([layout.graph.edges[layout.edges], view.added_edges]))

    def render(self, added: np.ndarray, color: str) -> str:
        """Render the layout's edges, those that are kept in `color`, and the node pairs `added`."""
        graph, visible = self.layout.graph, self.layout.edges
        is_kept = self.view.kept_edges[visible]
        kept, removed = visible[is_kept], graph.edges[visible[~is_kept]]
        dots = f'stroke-dasharray="0.1 {2.6 * self.stroke:.1f}"'
        return (
            self._render_lines("removed", removed, np.full(len(removed), self.stroke), DISABLED_COLOR, dots)
            + self._render_weight_changes(kept)
            + self._render_signed("kept", graph.edges[kept], self.view.get_weights()[kept], color, TEAL)
            + self._render_signed("added", added, self._get_added_weights(added), ORANGE, ORANGE)
        )

    def format_curves(self, pairs: np.ndarray) -> list[str]:
        """Return the path of each edge, from center to center."""
        return _format_curves(self.layout.xy[pairs[:, 0]], self._get_controls(pairs), self.layout.xy[pairs[:, 1]])

    def _render_signed(self, name: str, pairs: np.ndarray, weights: np.ndarray, color: str, negative_color: str) -> str:
        widths, is_negative = self._compute_widths(weights), weights < 0
        dashes = f'stroke-dasharray="{2.5 + 2.5 * self.stroke:.1f} {1 + self.stroke:.1f}" stroke-linecap="butt"'
        negative = self._render_lines(
            f"{name} negative", pairs[is_negative], widths[is_negative], negative_color, dashes
        )
        return negative + self._render_lines(name, pairs[~is_negative], widths[~is_negative], color, "")

    def _compute_widths(self, weights: np.ndarray) -> np.ndarray:
        if not self.is_weighted:
            return np.full(len(weights), self.stroke)
        return self.stroke * (0.25 + 2 * np.minimum(np.abs(weights) / self.layout.weight_scale, MAX_RELATIVE_WEIGHT))

    def _render_lines(self, name: str, pairs: np.ndarray, widths: np.ndarray, color: str, style: str) -> str:
        if not len(pairs):
            return ""
        (start, end), control, arrows = self.layout.xy[pairs.T], self._get_controls(pairs), ""
        if self.layout.graph.directed:
            distance = np.maximum(np.linalg.norm(end - control, axis=1, keepdims=True), 1e-6)
            direction = (end - control) / distance
            length = np.minimum(2 + 2.4 * self.stroke + 1.3 * widths[:, None], np.maximum(distance, 3))
            tip = end - direction * np.minimum(self.radius + 0.8, distance)
            end, side = tip - direction * length, 0.42 * length * direction[:, ::-1] * (1, -1)
            corners = np.hstack([tip, end + side, end - side]).tolist()
            triangles = "".join("M{:.1f} {:.1f}L{:.1f} {:.1f}L{:.1f} {:.1f}Z".format(*row) for row in corners)
            arrows = f'<path class="arrows" d="{triangles}" fill="{color}" stroke="none"/>'
        lines = _group_by_width(_format_curves(start, control, end), widths)
        return f'<g class="{name}" fill="none" stroke="{color}" opacity="0.85" {style}>{lines}{arrows}</g>'

    def _render_weight_changes(self, edges: np.ndarray) -> str:
        """Highlight each reweighted edge, more widely for a larger relative change."""
        if self.view.weights is None:
            return ""
        old, new = self.layout.graph.get_weights()[edges], self.view.weights[edges]
        change = np.abs(new - old) / np.maximum(np.abs(new) + np.abs(old), np.finfo(np.float32).tiny)
        widths = (self._compute_widths(new) + 12 * self.stroke * change)[change > 0]
        lines = _group_by_width(self.format_curves(self.layout.graph.edges[edges[change > 0]]), widths)
        return f'<g class="reweighted" fill="none" stroke="{VIOLET}" opacity="0.25">{lines}</g>'

    def _get_controls(self, pairs: np.ndarray) -> np.ndarray:
        """Return the control points of quadratic curves. Only an edge whose reverse is drawn too is curved."""
        start, end = self.layout.xy[pairs.T]
        is_mutual = self.layout.graph.directed & np.isin(_to_keys(pairs[:, ::-1]), self._drawn_keys)
        return (start + end) / 2 + CURVATURE * is_mutual[:, None] * (end - start)[:, ::-1] * (1, -1)

    def _get_added_weights(self, added: np.ndarray) -> np.ndarray:
        if not (self.is_weighted and len(added)):
            return np.ones(len(added))
        result, new_index = self.view.graphs, np.cumsum(self.view.kept_nodes) - 1
        order = np.argsort(keys := _to_keys(result.edges))
        return result.get_weights()[order[keys.searchsorted(_to_keys(new_index[added]), sorter=order)]]


def _to_keys(pairs: np.ndarray) -> np.ndarray:
    return pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1]


def _format_curves(start: np.ndarray, control: np.ndarray, end: np.ndarray) -> list[str]:
    return [
        "M{:.1f} {:.1f}Q{:.1f} {:.1f} {:.1f} {:.1f}".format(*row) for row in np.hstack([start, control, end]).tolist()
    ]


def _group_by_width(curves: list[str], widths: np.ndarray) -> str:
    """Return one element for each rounded width, which is far smaller than one for each edge."""
    groups = defaultdict(list)
    for curve, width in zip(curves, widths.tolist(), strict=True):
        groups[max(round(width, 1), 0.2)].append(curve)
    return "".join(f'<path d="{"".join(group)}" stroke-width="{width:g}"/>' for width, group in sorted(groups.items()))
