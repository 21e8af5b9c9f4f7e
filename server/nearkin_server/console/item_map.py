"""Maps of items: dots, coloured by an attribute."""

from collections import Counter
from dataclasses import dataclass
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.pipeline.recommender import Recommender
from nearkin.query.scored import Scored
from nearkin.trained.model import TrainedModel
from nearkin_server.console.cards import Card, cards, similar
from nearkin_server.console.labels import HEIGHT, WIDTHS, Label, Spot, label_above, labelled
from nearkin_server.console.projection import principal_plane, project

_MAPPED_ITEMS = 800
_COLOURS = 8  # style.css has one for each, and grey for the rest
_MARGIN = 0.05

# Around one item. Radii are shares of the map's width and of its height.
_NEIGHBOURS = 40
_RING = 0.31
_OUTER_RADII = 0.39, 0.48
_LINES = 36, 68, 100, 132, 164  # pixels from the middle: each of the nearest has a line of its own
_NEAREST = 2 * len(_LINES)

_PLACES = WeakKeyDictionary[TrainedModel, Floats]()  # of each version's most popular items


@dataclass(frozen=True)
class Palette:
    """A version's colours. They come from its most popular items, so all its maps have the same."""

    attributes: list[str]  # those that could colour a map
    attribute: str | None
    counts: dict[str, int]  # of the values that have a colour, in the order of the colours

    @classmethod
    def of(cls, popular: list[Card], wanted: str) -> Self:
        counts = _value_counts(popular)
        attribute = wanted if wanted in counts else next(iter(counts), None)
        commonest = counts[attribute].most_common(_COLOURS) if attribute else []
        return cls(
            list(counts), attribute, dict(sorted(commonest))
        )  # by name, which versions share

    def colour_of(self, item: Card) -> int | None:
        """Of several values, the rarest says most."""
        if self.attribute is None:
            return 0
        values = [
            value for value in item.attributes.get(self.attribute, ()) if value in self.counts
        ]
        if not values:
            return None
        return list(self.counts).index(min(values, key=self.counts.__getitem__))


@dataclass(frozen=True)
class Dot:
    item: Card
    spot: Spot
    colour: int | None
    label: Label | None


@dataclass(frozen=True)
class ItemMap:
    dots: list[Dot]  # in the order of drawing, so that nothing covers a labelled one
    palette: Palette
    marked: Card | None
    nearest: list[Card]
    ring: float = _RING


def overview(recommender: Recommender, colour: str) -> ItemMap:
    """The most popular items that are on offer."""
    model = recommender.trained
    rows = _popular_rows(recommender)
    if model not in _PLACES:
        _PLACES[model] = project(model.score.match.vectors(rows)[0])
    places = _MARGIN + _PLACES[model] * (1 - 2 * _MARGIN)
    popular = cards(recommender, recommender.items.ids(rows))
    palette = Palette.of(popular, colour)

    most = max(item.users for item in popular) or 1
    items = []
    spots = []
    for row, item, (x, y) in zip(rows, popular, places.tolist(), strict=False):
        if recommender.items.shown[row]:
            items.append(item)
            spots.append(Spot(x, y, 3 + 6 * (item.users / most) ** 0.5, item.title))
    return ItemMap(_dots(items, spots, labelled(spots, spacing=18), palette), palette, None, [])


def around(recommender: Recommender, id: str, colour: str) -> ItemMap:
    """One item in the middle, its ten nearest on a ring, and the next ones outside it.

    Neighbours that are like each other lie in the same direction.
    """
    neighbours = [entry.item for entry in similar(recommender, id, _NEIGHBOURS).entries]
    [marked] = cards(recommender, recommender.id_normalizer.items([id]))
    palette = Palette.of(
        cards(recommender, recommender.items.ids(_popular_rows(recommender))), colour
    )
    if not neighbours:
        return ItemMap([], palette, marked, [])

    rows = recommender.items.rows(item.id for item in neighbours)
    plane = principal_plane(recommender.state.space.match.vectors(rows)[0])
    angles = np.arctan2(plane[:, 1], plane[:, 0])
    places = np.vstack([_on_the_ring(angles[:_NEAREST]), _outside_the_ring(angles[_NEAREST:])])
    spots = [Spot(0.5, 0.5, 8, marked.title)]
    for item, (x, y) in zip(neighbours, (0.5 + places).tolist(), strict=True):
        spots.append(Spot(x, y, 5, item.title))

    named = [label_above(spot) for spot in spots[: 1 + _NEAREST]]
    labels = labelled(spots, spacing=8, given=named, widths=WIDTHS[:2])
    dots = _dots([marked, *neighbours], spots, labels, palette)
    return ItemMap(dots, palette, marked, neighbours[:_NEAREST])


def _popular_rows(recommender: Recommender) -> Rows:
    popularity = recommender.trained.graph.popularity
    rows = np.arange(len(popularity))
    return Scored(rows, popularity).best(_MAPPED_ITEMS, ties=rows).items


def _on_the_ring(angles: Floats) -> Floats:
    """(items, 2), in the order of their angles around the ring. No two have the same height."""
    heights = np.array([*(-line for line in reversed(_LINES)), *_LINES]) / HEIGHT
    sides = (-1) ** np.arange(len(heights))
    slots = np.column_stack([sides * np.sqrt(_RING**2 - heights**2), heights])
    slots = slots[np.argsort(np.arctan2(slots[:, 1], slots[:, 0]))]
    return np.asarray(slots[_ranks(angles)])


def _outside_the_ring(angles: Floats) -> Floats:
    """(items, 2), evenly around, and each further out than the one before."""
    spread = 2 * np.pi * (_ranks(angles) + 0.5) / max(len(angles), 1) - np.pi
    radii = np.linspace(*_OUTER_RADII, len(angles))
    return np.column_stack([radii * np.cos(spread), radii * np.sin(spread)])


def _ranks(values: Floats) -> Rows:
    return values.argsort(kind="stable").argsort()


def _dots(
    items: list[Card], spots: list[Spot], labels: list[Label | None], palette: Palette
) -> list[Dot]:
    colours = map(palette.colour_of, items)
    dots = list(map(Dot, items, spots, colours, labels))
    return sorted(dots, key=lambda dot: -dot.label.screen if dot.label else -len(WIDTHS))


def _value_counts(items: list[Card]) -> dict[str, Counter[str]]:
    """Of the attributes that divide the items into groups, the one that colours most first."""
    counts: dict[str, Counter[str]] = {}
    for name, values in (pair for item in items for pair in item.attributes.items()):
        counts.setdefault(name, Counter()).update(values)
    useful = [pair for pair in counts.items() if 1 < len(pair[1]) <= len(items) / 2]
    return dict(sorted(useful, key=lambda pair: -sum(n for _, n in pair[1].most_common(_COLOURS))))
