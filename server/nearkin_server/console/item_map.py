"""The map of items: dots, colours by an attribute, and as many labels as fit."""

from collections import Counter
from dataclasses import dataclass

from nearkin_server.console.cards import Card, cards
from nearkin_server.console.open_versions import OpenVersion

WIDTH, HEIGHT = 1120, 600
_MARGIN = 36
_COLOURS = 8  # style.css has one for each, and grey for the rest
_LONGEST_LABEL = 26
_LABEL_SPACING = 170, 62


@dataclass
class Dot:
    item: Card
    x: float
    y: float
    radius: float
    colour: int | None
    label: str = ""


@dataclass(frozen=True)
class ItemMap:
    dots: list[Dot]
    attributes: list[str]  # those that could colour it
    coloured_by: str | None
    legend: list[str]  # the value of each colour
    size: tuple[int, int] = WIDTH, HEIGHT


def item_map(opened: OpenVersion, coloured_by: str | None) -> ItemMap:
    rows, places = opened.projection
    items = cards(opened.recommender, opened.recommender.items.ids(rows))
    counts: dict[str, Counter[str]] = {}
    for name, value in (pair for item in items for pair in item.attributes.items()):
        counts.setdefault(name, Counter())[value] += 1
    attributes = [name for name, values in counts.items() if 1 < len(values) <= len(items) / 2]
    if coloured_by not in attributes:
        coloured_by = next(iter(attributes), None)
    legend = [v for v, _ in counts[coloured_by].most_common(_COLOURS)] if coloured_by else []
    colours = {value: number for number, value in enumerate(legend)}
    dots = [
        Dot(
            item,
            round(_MARGIN + x * (WIDTH - 2 * _MARGIN), 1),
            round(_MARGIN + y * (HEIGHT - 2 * _MARGIN), 1),
            round(2 + 8 * ((item.users or 0) / (items[0].users or 1)) ** 0.5, 1),
            colours.get(item.attributes.get(coloured_by, "")) if coloured_by else 0,
        )
        for item, (x, y) in zip(items, places.tolist(), strict=True)
    ]
    _label(dots)
    return ItemMap(dots, attributes, coloured_by, legend)


def _label(dots: list[Dot]) -> None:
    """The most popular item of each neighbourhood gets its title."""
    (across, down), labelled = _LABEL_SPACING, list[Dot]()
    for dot in dots:
        is_inside = across / 2 < dot.x < WIDTH - across / 2
        if is_inside and all(
            abs(dot.x - o.x) > across or abs(dot.y - o.y) > down for o in labelled
        ):
            title = dot.item.title
            dot.label = title if len(title) <= _LONGEST_LABEL else f"{title[: _LONGEST_LABEL - 1]}…"
            labelled.append(dot)
