"""Maps of items: dots, coloured by an attribute."""

from collections import Counter
from dataclasses import dataclass

from nearkin.arrays import Floats
from nearkin.pipeline.recommender import Recommender
from nearkin_server.console.cards import Card, cards, similar
from nearkin_server.console.labels import Label, Spot, labelled
from nearkin_server.console.open_versions import OpenVersion
from nearkin_server.console.projection import project

_COLOURS = 8  # style.css has one for each, and grey for the rest
_NEIGHBOURS, _NAMED_NEIGHBOURS = 60, 10
_MARGIN = 0.05


@dataclass(frozen=True)
class Dot:
    item: Card
    spot: Spot
    colour: int | None
    label: Label | None


@dataclass(frozen=True)
class ItemMap:
    dots: list[Dot]  # in the order of drawing, so that nothing covers a labelled one
    attributes: list[str]  # those that could colour it
    coloured_by: str | None
    legend: list[str]  # the value of each colour
    marked: Card | None
    nearest: list[Card]


def overview(opened: OpenVersion, colour: str) -> ItemMap:
    """The most popular items that are not hidden."""
    (rows, places), items = opened.projection, opened.recommender.items
    shown = items.shown[rows]
    return _drawn(cards(opened.recommender, items.ids(rows[shown])), places[shown], colour)


def around(recommender: Recommender, id: str, colour: str) -> ItemMap:
    """One item among those that are most like it."""
    ids = [id, *similar(recommender, id, _NEIGHBOURS).ids]
    keys, _ = recommender.state.space.match.vectors(recommender.items.rows(ids))
    return _drawn(cards(recommender, ids), project(keys), colour, marks_first=True)


def _drawn(items: list[Card], places: Floats, colour: str, marks_first: bool = False) -> ItemMap:
    """The earlier an item, the sooner it gets a label."""
    counts = _value_counts(items)
    coloured_by = colour if colour in counts else next(iter(counts), None)
    legend = [v for v, _ in counts[coloured_by].most_common(_COLOURS)] if coloured_by else []

    def colour_of(item: Card) -> int | None:
        """Of several values, the rarest says most."""
        if coloured_by is None:
            return 0
        values = item.attributes.get(coloured_by, ())
        return max((legend.index(value) for value in values if value in legend), default=None)

    most = max((item.users for item in items), default=0) or 1
    spots = [
        Spot(x, y, radius=3 + 6 * (item.users / most) ** 0.5, title=item.title)
        for item, (x, y) in zip(
            items, (_MARGIN + places * (1 - 2 * _MARGIN)).tolist(), strict=False
        )
    ]
    labels = labelled(spots, spacing=3 if marks_first else 18)
    dots = [
        Dot(i, s, colour_of(i), label) for i, s, label in zip(items, spots, labels, strict=False)
    ]
    dots.sort(key=lambda dot: -dot.label.screen if dot.label else -99)
    marked, nearest = (items[0], items[1:][:_NAMED_NEIGHBOURS]) if marks_first else (None, [])
    return ItemMap(dots, list(counts), coloured_by, legend, marked, nearest)


def _value_counts(items: list[Card]) -> dict[str, Counter[str]]:
    """Of the attributes that divide the items into groups, the one that colours most first."""
    counts: dict[str, Counter[str]] = {}
    for name, values in (pair for item in items for pair in item.attributes.items()):
        counts.setdefault(name, Counter()).update(values)
    useful = [pair for pair in counts.items() if 1 < len(pair[1]) <= len(items) / 2]
    return dict(sorted(useful, key=lambda pair: -sum(n for _, n in pair[1].most_common(_COLOURS))))
