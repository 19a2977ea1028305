"""Renders a graph, or a view of it as a diff, in SVG. Each kind of edit has a distinct shape as well as color."""

import re
from dataclasses import replace
from html import escape

import numpy as np

from graphcl_core import View
from graphcl_lab.figures.edge_drawing import EdgeRenderer
from graphcl_lab.figures.feature_edits import find_feature_edits
from graphcl_lab.figures.graph_layout import FULL_LIMITS, HYDROGEN_LABELS, GraphLayout
from graphcl_lab.figures.theme import (
    BACKGROUND_COLOR,
    DISABLED_COLOR,
    FONT,
    MUTED_COLOR,
    ORANGE,
    TEAL,
    TEXT_COLOR,
    VIOLET,
)

GAIN_LIMITS = (0.3, 1.7)  # of a node's radius, relative to the original's


def render_svg(
    layout: GraphLayout, view: View | None = None, *, small: bool = False, pickable: bool = False, underlay: str = ""
) -> str:
    """`small` is for thumbnails. `pickable` adds a click target to each node and edge, identified by `data-pick`.

    `underlay` holds SVG elements that are drawn beneath the graph.
    """
    renderer, (width, height) = _SvgRenderer(layout, view or View.edit(layout.graph), small), layout.size
    layers = [renderer.render_shifts(), renderer.render_edges(), renderer.render_label_backgrounds()]
    layers.insert(len(layers) if layout.atom_labels else 0, underlay)  # a label's background would hide it
    elements = [renderer.render_image(0.35 if underlay else 1), *layers]
    elements += [renderer.render_center(), *map(renderer.render_node, layout.nodes.tolist()), renderer.render_changes()]
    elements += [renderer.render_click_targets()] if pickable else []
    elements = [renderer.fit_to_canvas("".join(elements))]
    if small and layout.truncation_note:
        elements += [f'<text x="2" y="{height + 6:g}" font-size="26" fill="{MUTED_COLOR}">part</text>']
    for index, note in enumerate(() if small else filter(None, (layout.truncation_note, _describe_weights(layout)))):
        height += 14 * index
        position = f'x="{width / 2:g}" y="{height + 6:g}" text-anchor="middle"'
        elements.append(f'<text {position} font-size="11" fill="{MUTED_COLOR}">{note}</text>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 -2 {width:g} {height + 12:g}" font-family="{FONT}" '
        f'role="{"group" if pickable else "img"}" aria-label="{escape(str(layout.graph.names[0]))}" '
        f'stroke-linecap="round">{"".join(elements)}</svg>'
    )


def _describe_weights(layout: GraphLayout) -> str:
    if layout.graph.edge_weights is None or not len(weights := layout.graph.edge_weights[layout.edges]):
        return ""
    low, high = np.abs(weights).min(), np.abs(weights).max()
    name, suffix = ("|weight|", " · dashed: negative") if (weights < 0).any() else ("weight", "")
    return f"Line width: {name}, {low:.3g}{f' to {high:.3g}' * bool(high > low)}{suffix}"


def _set_hydrogens(label: str, count: object) -> str:
    """An implicit carbon has no label, and a masked count leaves the label unchanged."""
    if not isinstance(count, int):
        return label
    return re.sub(r"^([A-Z][a-z]?)(H[₂₃₄]?)?", rf"\1{HYDROGEN_LABELS[min(count, 4)]}", label)


class _SvgRenderer:
    def __init__(self, layout: GraphLayout, view: View, small: bool) -> None:
        self.view, self.small, self.spacing, self.original_xy = view, small, layout.spacing, layout.xy
        self.edits = edits = find_feature_edits(view)
        if edits and layout.coordinate_scales is not None and edits.is_moved.any():
            layout = replace(layout, xy=layout.xy + edits.shifts[:, :2] * layout.coordinate_scales)
        if edits and layout.atom_labels and "hydrogens" in view.features.arrays:
            layout = replace(
                layout, atom_labels=[*map(_set_hydrogens, layout.atom_labels, view.features["hydrogens"], strict=True)]
            )
        self.layout = layout
        self.points = [f"{x:.1f} {y:.1f}" for x, y in layout.xy.tolist()]
        # Not transforms: a browser composites each transformed element separately, in every frame of the page.
        self.centers = [f'cx="{x:.1f}" cy="{y:.1f}"' for x, y in layout.xy.tolist()]
        self.radius = float(np.clip(self.spacing / 5, 2.6, 6)) * (1.35 if small else 1)
        self.stroke = (2 if small else 1) * float(np.clip(15 / np.sqrt(len(layout.edges) + 1), 0.45, 1.5))
        self.stroke *= 0.65 if layout.neighborhood else 1  # its edges are long, and cross
        self.font_size, self.edge_renderer = min(max(0.62 * self.spacing, 7), 15), None
        if not layout.has_plain_edges:  # a crowded drawing needs smaller nodes and thinner lines beside its arrows
            self.radius *= float(np.clip(6.5 / np.sqrt(len(layout.nodes)), 0.7, 1))
            self.stroke *= float(np.clip(9 / np.sqrt(len(layout.edges) + 1), 0.6, 1))
            self.edge_renderer = EdgeRenderer(layout, view, self.stroke, self.radius)

    def render_image(self, opacity: float) -> str:
        uri, size = self.layout.image_uri, 'width="{:g}" height="{:g}"'.format(*self.layout.size)
        return f'<image href="{uri}" {size} opacity="{opacity}" style="image-rendering:pixelated"/>' if uri else ""

    def fit_to_canvas(self, content: str) -> str:
        """Shrink the drawing if a moved node would lie outside it."""
        if self.layout.xy is self.original_xy:
            return content
        center = np.array(self.layout.size) / 2
        scale = min((center / (np.abs(self.layout.xy[self.layout.nodes] - center) + self.radius)).min(), 1)
        x, y = center * (1 - scale)
        return f'<g transform="translate({x:.1f} {y:.1f}) scale({scale:.3f})">{content}</g>'

    def render_shifts(self) -> str:
        """Draw a line from each moved node to its original position."""
        if self.layout.xy is self.original_xy:
            return ""
        moved = self.layout.nodes[(self.layout.xy != self.original_xy).any(1)[self.layout.nodes]]
        origins = zip(moved.tolist(), self.original_xy[moved].tolist(), strict=True)
        path = "".join(f"M{x:.1f} {y:.1f}L{self.points[node]}" for node, (x, y) in origins)
        return f'<path class="moved" d="{path}" stroke="{TEAL}" stroke-width="{0.6 * self.radius:.1f}" opacity="0.4"/>'

    def render_changes(self) -> str:
        """Ring each node whose features changed, at its original size. Its area follows their magnitude."""
        if not self.edits or self.small:
            return ""
        radius = 0.7 * self.font_size if self.layout.atom_labels else self.radius + 0.6
        nodes = self.layout.nodes[self.edits.is_changed[self.layout.nodes]].tolist()
        rings = "".join(f'<circle {self.centers[node]} r="{radius:.1f}"/>' for node in nodes)
        return f'<g class="changed" fill="none" stroke="{VIOLET}" stroke-width="1.2">{rings}</g>'

    def render_label_backgrounds(self) -> str:
        """These end the bonds short of each atom's label."""
        if self.small or not self.layout.atom_labels:
            return ""
        circles = []
        for node in self.layout.nodes.tolist():
            if self.layout.atom_labels[node] and not self.view.masked_nodes[node]:
                outline = "" if self.view.kept_nodes[node] else f'class="removed" stroke="{DISABLED_COLOR}"'
                position = f'{self.centers[node]} r="{0.62 * self.font_size:.1f}"'
                circles.append(f'<circle {outline} {position} fill="{BACKGROUND_COLOR}"/>')
        return "".join(circles)

    def render_center(self) -> str:
        """Mark the node whose neighborhood is drawn."""
        if not (neighborhood := self.layout.neighborhood):
            return ""
        position = f'{self.centers[neighborhood.center]} r="{2 * self.radius:.1f}"'
        return f'<circle class="center" {position} fill="{BACKGROUND_COLOR}" stroke="{TEXT_COLOR}" stroke-width="2"/>'

    def render_edges(self) -> str:
        layout, visible, edges = self.layout, self.layout.edges, self.layout.graph.edges
        is_kept, added = self.view.kept_edges[visible], self.view.added_edges
        added = added[np.isin(added, layout.nodes).all(1)]
        # Where only a sample of the edges is drawn, added edges are sampled at the same rate.
        induced_count = np.isin(edges, layout.nodes).all(1).sum() if layout.truncation_note else len(visible)
        limit = FULL_LIMITS[1] if induced_count == len(visible) else round(len(added) * len(visible) / induced_count)
        kept_color = TEXT_COLOR if layout.atom_labels or layout.image_uri else MUTED_COLOR
        if self.edge_renderer:
            return self.edge_renderer.render(added[:limit], kept_color)
        removed_color = MUTED_COLOR if layout.image_uri else DISABLED_COLOR
        kept_path = self._format_path(edges[visible[is_kept]]) + self._format_multiple_bonds(visible[is_kept])
        dashes = f'stroke-dasharray="{1.5 * self.stroke:.1f} {2.8 * self.stroke:.1f}"'
        return (
            f'<path class="removed" d="{self._format_path(edges[visible[~is_kept]])}" '
            f'stroke="{removed_color}" stroke-width="{self.stroke:.2f}" {dashes}/>'
            f'<path class="kept" d="{kept_path}" stroke="{kept_color}" stroke-width="{self.stroke:.2f}"/>'
            f'<path class="added" d="{self._format_path(added[:limit])}" '
            f'stroke="{ORANGE}" stroke-width="{1.35 * self.stroke:.2f}"/>'
        )

    def render_node(self, node: int) -> str:
        (x, y), fill, is_kept = self.layout.xy[node], self.layout.fill_colors[node], self.view.kept_nodes[node]
        center = self.centers[node]
        label = self.layout.atom_labels[node] if self.layout.atom_labels else None
        if self.view.masked_nodes[node]:
            side = 2.5 * self.radius
            box = f'x="{x - side / 2:.1f}" y="{y - side / 2:.1f}" width="{side:.1f}" height="{side:.1f}"'
            square = f'<rect class="masked" {box} rx="2" fill="{VIOLET}"/>'
            return square + self._render_text(node, "?", BACKGROUND_COLOR, 0.85 * side)
        if label and not self.small:
            return self._render_text(node, label, fill if is_kept else DISABLED_COLOR, self.font_size)
        if not is_kept:
            outline = f'stroke="{DISABLED_COLOR}" stroke-width="{max(self.stroke, 1):.1f}"'
            return f'<circle class="removed" {center} r="{self.radius:.1f}" fill="{BACKGROUND_COLOR}" {outline}/>'
        gain = min(max(self.edits.gains[node] ** 0.5, GAIN_LIMITS[0]), GAIN_LIMITS[1]) if self.edits else 1
        return "" if label == "" else f'<circle {center} r="{gain * self.radius:.1f}" fill="{fill}"/>'

    def render_click_targets(self) -> str:
        graph, names = self.layout.graph, [escape(str(name)) for name in self.layout.graph.node_names]
        size = max(self.radius + 1, self.spacing / 3.5)
        pairs = graph.edges[self.layout.edges]
        paths = (
            self.edge_renderer.format_curves(pairs)
            if self.edge_renderer
            else [f"M{self.points[u]}L{self.points[v]}" for u, v in pairs.tolist()]
        )
        edges = [
            f'<path data-pick="edge:{edge}" d="{path}" fill="none" stroke="transparent" '
            f'stroke-width="{size:.1f}" aria-label="Edge {names[u]} to {names[v]}"/>'
            for edge, path, (u, v) in zip(self.layout.edges.tolist(), paths, pairs.tolist(), strict=True)
        ]
        nodes = [
            f'<circle data-pick="node:{node}" {self.centers[node]} r="{size:.1f}" '
            f'fill="transparent"><title>Node {names[node]}</title></circle>'
            for node in self.layout.nodes.tolist()
        ]
        return "".join(edges + nodes)

    def _format_path(self, pairs: np.ndarray) -> str:
        return "".join(f"M{self.points[u]}L{self.points[v]}" for u, v in pairs.tolist())

    def _format_multiple_bonds(self, edges: np.ndarray) -> str:
        """The second line of a double bond is offset toward the neighboring atoms, and so lies inside a ring."""
        layout, all_edges, lines = self.layout, self.layout.graph.edges, []
        for edge in edges.tolist() if layout.bond_orders and not self.small else ():
            if (order := layout.bond_orders[edge]) > 1:
                start, end = layout.xy[all_edges[edge]]
                neighbors = layout.xy[all_edges[np.isin(all_edges, all_edges[edge]).any(1)].ravel()]
                direction = end - start
                normal = 0.18 * np.array([-direction[1], direction[0]])
                side = 1 if np.sign(((neighbors - start) @ normal).round(3)).sum() >= 0 else -1
                for offset in (side * normal, -side * normal)[: order - 1]:
                    (x1, y1), (x2, y2) = start + 0.15 * direction + offset, end - 0.15 * direction + offset
                    lines.append(f"M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}")
        return "".join(lines)

    def _render_text(self, node: int, text: str, color: str, size: float) -> str:
        x, y = self.layout.xy[node]
        position = f'x="{x - 0.34 * size:.1f}" y="{y + 0.36 * size:.1f}"'  # centers the first letter on the node
        return f'<text {position} font-size="{size:.1f}" font-weight="600" fill="{color}">{escape(text)}</text>'
