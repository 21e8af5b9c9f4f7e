"""Draws the bar chart of `evaluate --chart`: a panel for each metric, a bar for each method."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from nearkin.errors import InputError
from nearkin.evaluation.top_k import Figures
from nearkin.locations import replacing

_FORMATS = (".png", ".svg", ".pdf")


def check_chart_path(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(
            f"Cannot tell what to draw in {path}. End its name in {', '.join(_FORMATS)}."
        )


def draw_chart(rows: Mapping[str, Figures], names: Sequence[str], path: Path) -> None:
    """The first row is the baseline, and is grey. Whiskers are the 95% intervals."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(1.5 + 3 * len(names), 1.2 + 0.4 * len(rows)), layout="constrained")
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for panel, name in zip(panels, names, strict=True):
        values = [100 * row.metrics[name] for row in rows.values()]
        panel.barh(list(rows), values, color=["#b0b4ba", *["#2f6fb3"] * (len(rows) - 1)])
        for place, (row, value) in enumerate(zip(rows.values(), values, strict=True)):
            low, high = (100 * end for end in row.intervals.get(name, [row.metrics[name]] * 2))
            panel.plot([low, high], [place, place], color="black", linewidth=1)
            panel.annotate(f" {value:.2f}", (high, place), va="center", fontsize=9)
        panel.set_title(f"{name} × 100", fontsize=10)
        panel.margins(x=0.2)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    with replacing(path) as partial:
        figure.savefig(partial, format=path.suffix[1:].lower(), dpi=150)
