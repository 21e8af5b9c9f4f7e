"""Names for as many of a map's dots as fit. Text keeps its size, so a wider map has more."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

_WIDTHS, _HEIGHT = (300, 560, 820, 1100), 560  # pixels, as style.css has them
_LETTER, _LINE = 7.0, 15.0
_LONGEST = 24


class Spot(NamedTuple):
    x: float  # from 0 to 1
    y: float
    radius: float  # pixels
    title: str


class Label(NamedTuple):
    text: str
    screen: int  # the first of the widths that has room for it
    dx: float  # pixels from the dot to the middle of the text
    dy: float


class _Box(NamedTuple):
    x: float  # of its middle
    y: float
    across: float  # half its width
    down: float

    def meets(self, other: "_Box", spacing: float) -> bool:
        return (
            abs(self.x - other.x) < self.across + other.across + spacing
            and abs(self.y - other.y) < self.down + other.down + spacing
        )


def labelled(spots: Sequence[Spot], spacing: float) -> list[Label | None]:
    """Earlier spots come first. No label or labelled dot meets another, and none leaves the map."""
    labels: dict[int, Label] = {}
    for screen, width in enumerate(_WIDTHS):
        taken = [box for i, label in labels.items() for box in _boxes(spots[i], label, width)]
        for i, spot in enumerate(spots):
            for label in () if i in labels else _choices(spot, screen):
                dot, text = _boxes(spot, label, width)
                if text.across < text.x < width - text.across and not any(
                    text.meets(other, spacing) or dot.meets(other, spacing) for other in taken
                ):
                    labels[i] = label
                    taken += dot, text
                    break
    return [labels.get(i) for i in range(len(spots))]


def _choices(spot: Spot, screen: int) -> Iterator[Label]:
    """Above the dot, below it, to its right and to its left."""
    text = spot.title if len(spot.title) <= _LONGEST else f"{spot.title[: _LONGEST - 1].rstrip()}…"
    beside, over = spot.radius + 3 + _width(text) / 2, spot.radius + 2 + _LINE / 2
    for dx, dy in (0, -over), (0, over), (beside, 0), (-beside, 0):
        yield Label(text, screen, dx, dy)


def _boxes(spot: Spot, label: Label, width: float) -> tuple[_Box, _Box]:
    x, y = spot.x * width, spot.y * _HEIGHT
    text = _Box(x + label.dx, y + label.dy, _width(label.text) / 2, _LINE / 2)
    return _Box(x, y, spot.radius, spot.radius), text


def _width(text: str) -> float:
    """Capitals are wider, and the letters of East Asian scripts are square."""
    return _LETTER * sum(1.8 if ord(c) > 0x2E7F else 1.25 if c.isupper() else 0.95 for c in text)
