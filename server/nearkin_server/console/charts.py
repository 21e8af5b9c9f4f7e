"""Lays out the console's line charts. Positions are in percent, so a chart fits any width."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

_LINES = 4  # of the grid, at most, above zero
_ROUND_STEPS = 1, 2, 2.5, 5, 10
_LABELS = 3  # under the chart: as many as a phone has room for


class Column(NamedTuple):
    """One period."""

    label: str
    values: Mapping[str, float]  # by series
    band: str = ""  # a line joins only the columns of one band


class Point(NamedTuple):
    x: float
    y: float
    title: str
    is_joined: bool  # to the point before it


class Tick(NamedTuple):
    place: float
    text: str


@dataclass(frozen=True)
class LineChart:
    series: dict[str, list[Point]]
    grid: list[Tick]  # from the top
    labels: list[Tick]  # from the left
    bands: list[Tick]  # where each begins


def line_chart(columns: Sequence[Column]) -> LineChart:
    """A chart with an equally wide column for each period. There must be at least one."""
    values = [0.0, *(value for column in columns for value in column.values.values())]
    step = _round_step((max(values) - min(values)) / _LINES)
    lowest = math.floor(min(values) / step)
    highest = max(math.ceil(max(values) / step), lowest + 1)

    def y_of(value: float) -> float:
        return 100 * (highest - value / step) / (highest - lowest)

    width = 100 / len(columns)
    series: dict[str, list[Point]] = {}
    bands = []
    before = Column("", {})
    for number, column in enumerate(columns):
        if column.band != before.band:
            bands.append(Tick(number * width, column.band))
        for name, value in column.values.items():
            is_joined = column.band == before.band and name in before.values
            title = f"{name}: {_number(value)}, {column.label}"
            point = Point((number + 0.5) * width, y_of(value), title, is_joined)
            series.setdefault(name, []).append(point)
        before = column

    grid = [Tick(y_of(line * step), _number(line * step)) for line in range(lowest, highest + 1)]
    return LineChart(series, grid, _labels(columns), bands)


def _labels(columns: Sequence[Column]) -> list[Tick]:
    """Those of the first column, of the last, and of some evenly between."""
    width = 100 / len(columns)
    last = len(columns) - 1
    labelled = sorted({label * last // (_LABELS - 1) for label in range(_LABELS)})
    return [Tick((number + 0.5) * width, columns[number].label) for number in labelled]


def _round_step(least: float) -> float:
    """The smallest round distance between grid lines that is at least `least`."""
    if least <= 0:
        return 1
    magnitude = 10.0 ** math.floor(math.log10(least))
    return next(step * magnitude for step in _ROUND_STEPS if step * magnitude >= least)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
