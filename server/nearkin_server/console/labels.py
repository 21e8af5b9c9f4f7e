"""Places titles beside the dots of the console's item map, greedily, so that none overlap.

Text keeps its size while the map stretches. So labels are placed for several screen widths, from
the narrowest on, and a wider screen shows more of them.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

# In pixels, as style.css has them.
WIDTHS = 300, 560, 820, 1100
HEIGHT = 560
_LETTER_WIDTH = 7.0
_LINE_HEIGHT = 15.0
_GAP_BESIDE = 3  # between a dot and its label
_GAP_ABOVE = 2

_LONGEST = 24  # letters of a label; a longer title is cut
_MOST_TRIED = 160  # only so many of the first dots may get a label
_FIRST_EAST_ASIAN = 0x2E80  # a code point


class Spot(NamedTuple):
    """A dot on the map."""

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
    half_width: float
    half_height: float

    def overlaps(self, other: "_Box", spacing: float) -> bool:
        return (
            abs(self.y - other.y) < self.half_height + other.half_height + spacing
            and abs(self.x - other.x) < self.half_width + other.half_width + spacing
        )


class _Boxes(NamedTuple):
    dot: _Box
    text: _Box


def labelled(
    spots: Sequence[Spot],
    spacing: float,
    given: Sequence[Label] = (),
    widths: Sequence[int] = WIDTHS,
) -> list[Label | None]:
    """A label for each spot, or None where none fits. Earlier spots have priority.

    The first spots keep the labels that are `given`. No further label or labelled dot overlaps
    another, and no label passes the map's left or right edge.
    """
    labels = dict(enumerate(given))
    for screen, width in enumerate(widths):
        taken = [box for dot, label in labels.items() for box in _boxes(spots[dot], label, width)]
        for dot, spot in enumerate(spots[:_MOST_TRIED]):
            if dot in labels:
                continue
            for label in _positions(spot, screen):
                boxes = _boxes(spot, label, width)
                if _fits(boxes, taken, width, spacing):
                    labels[dot] = label
                    taken += boxes
                    break
    return [labels.get(dot) for dot in range(len(spots))]


def _fits(boxes: _Boxes, taken: Sequence[_Box], width: float, spacing: float) -> bool:
    dot, text = boxes
    if not text.half_width < text.x < width - text.half_width:
        return False
    return not any(text.overlaps(box, spacing) or dot.overlaps(box, spacing) for box in taken)


def label_above(spot: Spot) -> Label:
    """A label for every screen width, moved sideways if it would leave the narrowest map."""
    label = next(_positions(spot, screen=0))
    half_width = _width(label.text) / 2
    x = spot.x * WIDTHS[0]
    x_inside_map = min(max(x, half_width), WIDTHS[0] - half_width)
    return label._replace(dx=x_inside_map - x)


def _positions(spot: Spot, screen: int) -> Iterator[Label]:
    """Above the dot, below it, to its right and to its left."""
    text = spot.title
    if len(text) > _LONGEST:
        text = text[: _LONGEST - 1].rstrip() + "…"
    beside = spot.radius + _GAP_BESIDE + _width(text) / 2
    over = spot.radius + _GAP_ABOVE + _LINE_HEIGHT / 2
    for dx, dy in (0, -over), (0, over), (beside, 0), (-beside, 0):
        yield Label(text, screen, dx, dy)


def _boxes(spot: Spot, label: Label, width: float) -> _Boxes:
    """The bounding boxes of the dot and of its label, on a map of this width."""
    x = spot.x * width
    y = spot.y * HEIGHT
    text = _Box(x + label.dx, y + label.dy, _width(label.text) / 2, _LINE_HEIGHT / 2)
    return _Boxes(_Box(x, y, spot.radius, spot.radius), text)


def _width(text: str) -> float:
    return _LETTER_WIDTH * sum(map(_relative_width, text))


def _relative_width(letter: str) -> float:
    """Capitals are wider, and the letters of East Asian scripts are square."""
    if ord(letter) >= _FIRST_EAST_ASIAN:
        return 1.8
    return 1.25 if letter.isupper() else 0.95
