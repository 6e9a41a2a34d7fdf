"""Geometry for the graphs and charts, which the templates draw as SVG."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf
from statistics import fmean

CANVAS_WIDTH_PX = 880  # a wider graph scrolls
COLUMN_GAP_PX, ROW_GAP_PX, MARGIN_PX = 56, 14, 22
MIN_NODE_WIDTH_PX, MAX_NODE_WIDTH_PX = 168, 256


@dataclass
class Node:
    key: str
    column: int
    label: str
    text: str
    style: str = ""
    link: str | None = None
    fraction: float | None = None  # drawn as a meter
    x: float = 0
    y: float = 0


@dataclass
class Graph:
    nodes: list[Node]
    edges: list[tuple[str, str]]  # a path and its style
    width: float
    height: float
    node_width: float
    node_height: float


def compute_layout(nodes: Sequence[Node], edges: Iterable[tuple[str, str, str]], node_height: int) -> Graph:
    """Columns from left to right, each node near its predecessors. An edge is (source, target, style)."""
    nodes_by_key = {node.key: node for node in nodes}
    links = [
        (nodes_by_key[a], nodes_by_key[b], style)
        for a, b, style in dict.fromkeys(edges)
        if a in nodes_by_key and b in nodes_by_key
    ]
    columns: defaultdict[int, list[Node]] = defaultdict(list)
    for node in nodes_by_key.values():
        columns[node.column].append(node)
    sources: defaultdict[str, list[Node]] = defaultdict(list)
    for source, target, _ in links:
        if source.column < target.column:
            sources[target.key].append(source)

    available_width = (CANVAS_WIDTH_PX - 2 * MARGIN_PX + COLUMN_GAP_PX) // max(len(columns), 1) - COLUMN_GAP_PX
    width, row_height = min(max(available_width, MIN_NODE_WIDTH_PX), MAX_NODE_WIDTH_PX), node_height + ROW_GAP_PX
    row_count = max(map(len, columns.values()), default=0)
    for column_index, column_number in enumerate(sorted(columns)):
        column = sorted(columns[column_number], key=lambda node: fmean([s.y for s in sources[node.key]] or [inf]))
        for row, node in enumerate(column):
            node.x, node.y = (
                MARGIN_PX + column_index * (width + COLUMN_GAP_PX),
                MARGIN_PX + (row + (row_count - len(column)) / 2) * row_height,
            )
    paths = [(_format_edge_path(source, target, width, node_height), style) for source, target, style in links]
    size = (
        2 * MARGIN_PX + len(columns) * (width + COLUMN_GAP_PX) - COLUMN_GAP_PX,
        2 * MARGIN_PX + row_count * row_height - ROW_GAP_PX,
    )
    return Graph(list(nodes_by_key.values()), paths, *size, width, node_height)


def _format_edge_path(source: Node, target: Node, width: float, height: float) -> str:
    y1, y2 = source.y + height / 2, target.y + height / 2
    if source.x == target.x:
        return f"M{source.x} {y1}C{source.x - MARGIN_PX} {y1} {source.x - MARGIN_PX} {y2} {source.x} {y2}"
    x1, x2 = (source.x + width, target.x) if source.x < target.x else (source.x, target.x + width)
    return f"M{x1} {y1}C{(x1 + x2) / 2} {y1} {(x1 + x2) / 2} {y2} {x2} {y2}"


def compute_bar_heights(values: Sequence[float], maximum: float | None = None) -> list[float]:
    """Scale each value to a percentage of `maximum`, by default the largest value."""
    maximum = maximum or max([*values, 1])
    return [round(100 * max(value, 0) / maximum, 1) for value in values]


def format_bar_paths(values: Sequence[float]) -> dict[str, str]:
    """Return an SVG path for the bars and one for the zeros, by their style. Each bar has a slot of 10 by 100."""
    paths = {"bar": "", "nil": ""}
    for index, height in enumerate(compute_bar_heights(values)):
        paths["bar" if height else "nil"] += f"M{index * 10 + 1.5} 100v-{max(height, 3)}h7V100z"
    return paths


def format_polyline_points(values: Sequence[float], maximum: float | None = None) -> str:
    """The points of a polyline across a box of 100 by 100."""
    bar_heights = compute_bar_heights(values, maximum) * (2 if len(values) == 1 else 1)
    return " ".join(
        f"{100 * index / (len(bar_heights) - 1):.1f},{100 - level:.1f}" for index, level in enumerate(bar_heights)
    )
