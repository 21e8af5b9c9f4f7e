"""Draws node vectors in two dimensions."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from nearkin.arrays import Floats, Rows
from nearkin.evaluation.comparison_plot import check_chart_path
from nearkin.locations import replacing
from nearkin.nodes.flatten import flatten
from nearkin.nodes.labels import Labels
from nearkin.nodes.vectors import NodeVectors

# The dark shades of the palette and then the light ones, without its two greys.
_COLOURS = colormaps["tab20"]([*range(0, 14, 2), 16, 18, *range(1, 14, 2), 17, 19])
_GREY = "0.75"
_LONGEST_NAME = 40  # characters of a label in the legend


def draw(
    vectors: NodeVectors, labels: Labels | None, path: Path, *, tsne: bool, sample: int, seed: int
) -> int:
    """Plot at most `sample` nodes, coloured by label, and return how many were drawn."""
    check_chart_path(path)
    rows = np.random.default_rng(seed).permutation(len(vectors))[:sample]
    with replacing(path) as partial:
        points = flatten(vectors.matrix[rows], tsne, seed)
        groups, names = _groups(labels, len(vectors), rows)
        figure = _figure(points, groups, names)
        figure.savefig(partial, format=path.suffix[1:].lower(), dpi=150, bbox_inches="tight")
    return len(rows)


def _groups(labels: Labels | None, nodes: int, rows: Rows) -> tuple[Rows, list[str]]:
    """Each node's colour, or -1, and the colours' names. A node shows its commonest label."""
    groups = np.full(nodes, -1)
    if labels is None:
        return groups[rows], []
    commonest = np.argsort(-labels.matrix.sum(axis=0), kind="stable")[: len(_COLOURS)]
    has_label = labels.matrix[:, commonest].toarray()
    groups[labels.rows] = np.where(has_label.any(axis=1), has_label.argmax(axis=1), -1)
    return groups[rows], [labels.names[label] for label in commonest]


def _figure(points: Floats, groups: Rows, names: list[str]) -> Figure:
    figure = Figure(figsize=(7, 6))
    axes = figure.add_subplot()
    axes.set_axis_off()
    size = float(np.clip(20_000 / len(points), 3, 60))
    unlabelled_colour = _GREY if names else _COLOURS[0]
    dots = []
    captions = []
    for group in np.unique(groups).tolist():
        colour = _COLOURS[group] if group >= 0 else unlabelled_colour
        x, y = points[groups == group].T
        dots.append(axes.scatter(x, y, size, color=colour, linewidths=0))
        captions.append(names[group][:_LONGEST_NAME] if group >= 0 else "(other)")
    if names:
        scale = (40 / size) ** 0.5
        legend = axes.legend(dots, captions, loc=(1.02, 0.1), frameon=False, markerscale=scale)
        for text in legend.get_texts():
            text.set_parse_math(False)  # a `$` in a label is no formula
    return figure
