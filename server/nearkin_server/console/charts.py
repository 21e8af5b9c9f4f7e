"""Lays out the console's line charts. Positions are in percent, so a chart fits any width."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

_LINES = 4  # of the grid, at most, above zero
_ROUND_STEPS = 1, 2, 2.5, 5, 10  # times a power of ten: the distances that grid lines may have
_LABELS = 3  # under the chart: as many as a phone has room for


class Column(NamedTuple):
    """One period."""

    label: str
    values: Mapping[str, float]  # by series
    band: str = ""  # a run of columns, such as one version's; no line joins two bands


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


class _Axis(NamedTuple):
    """The vertical axis, with a grid line at each multiple of `step` from `lowest` to `highest`."""

    step: float
    lowest: int
    highest: int

    @classmethod
    def spanning(cls, values: Sequence[float]) -> Self:
        step = _round_step((max(values) - min(values)) / _LINES)
        lowest = math.floor(min(values) / step)
        highest = max(math.ceil(max(values) / step), lowest + 1)
        return cls(step, lowest, highest)

    def y_of(self, value: float) -> float:
        """In percent from the top."""
        return 100 * (self.highest - value / self.step) / (self.highest - self.lowest)

    def grid(self) -> list[Tick]:
        values = [line * self.step for line in range(self.lowest, self.highest + 1)]
        return [Tick(self.y_of(value), _number(value)) for value in values]


def line_chart(columns: Sequence[Column]) -> LineChart:
    """A chart with an equally wide column for each period. There must be at least one."""
    values = [value for column in columns for value in column.values.values()]
    axis = _Axis.spanning([0.0, *values])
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
            point = Point((number + 0.5) * width, axis.y_of(value), title, is_joined)
            series.setdefault(name, []).append(point)
        before = column
    return LineChart(series, axis.grid(), _labels(columns), bands)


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
