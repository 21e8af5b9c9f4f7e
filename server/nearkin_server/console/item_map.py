"""Lays out the console's maps of items, as dots that are coloured by an attribute.

`overview` has the most popular items, and `around` has one item among its neighbours.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.pipeline.recommender import Recommender
from nearkin.query.scored import Scored
from nearkin.trained.model import TrainedModel
from nearkin_server.console.cards import Card, cards, cards_of_rows, similar
from nearkin_server.console.labels import HEIGHT, WIDTHS, Label, Spot, label_above, labelled
from nearkin_server.console.projection import principal_plane, project

_MAPPED_ITEMS = 800  # in the overview
_COLOURS = 8  # style.css has one for each, and grey for the rest
_MARGIN = 0.05  # of the map, on each side

# In pixels. In the overview, a dot grows with its item's popularity.
_SMALLEST_DOT = 3
_LARGEST_DOT = 9
_MARKED_DOT = 8
_NEIGHBOUR_DOT = 5
_OVERVIEW_SPACING = 18  # between labels
_AROUND_SPACING = 8

# Around one item. Radii are shares of the map's width and of its height.
_NEIGHBOURS = 40  # similar items shown
_RING = 0.31  # the radius of the ring that holds the nearest
_OUTER_RADII = 0.39, 0.48  # the smallest and the largest, for the other neighbours
# Pixels above and below the middle. Each of the nearest has its own height, so labels never meet.
_LINES = 36, 68, 100, 132, 164
_NEAREST = 2 * len(_LINES)

_PLACES = WeakKeyDictionary[TrainedModel, Floats]()  # caches each version's overview positions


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
        by_name = dict(sorted(commonest))  # so that two versions give a value the same colour
        return cls(list(counts), attribute, by_name)

    def colour_of(self, item: Card) -> int | None:
        """The number of its colour, or None for grey. Of several values, the rarest decides."""
        if self.attribute is None:
            return 0
        values = item.attributes.get(self.attribute, ())
        coloured = [value for value in values if value in self.counts]
        if not coloured:
            return None
        rarest = min(coloured, key=self.counts.__getitem__)
        return list(self.counts).index(rarest)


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
    popular = cards_of_rows(recommender, rows)
    palette = Palette.of(popular, colour)

    most = max(item.users for item in popular) or 1
    items = []
    spots = []
    for row, item, (x, y) in zip(rows, popular, places.tolist(), strict=False):
        if recommender.items.shown[row]:
            items.append(item)
            radius = _SMALLEST_DOT + (_LARGEST_DOT - _SMALLEST_DOT) * (item.users / most) ** 0.5
            spots.append(Spot(x, y, radius, item.title))
    dots = _dots(items, spots, labelled(spots, _OVERVIEW_SPACING), palette)
    return ItemMap(dots, palette, marked=None, nearest=[])


def around(recommender: Recommender, id: str, colour: str) -> ItemMap:
    """One item in the middle, its ten nearest on a ring, and the next ones outside it.

    Neighbours that are like each other lie in the same direction.
    """
    neighbours = [entry.item for entry in similar(recommender, id, _NEIGHBOURS).entries]
    [marked] = cards(recommender, recommender.id_normalizer.items([id]))
    palette = Palette.of(cards_of_rows(recommender, _popular_rows(recommender)), colour)
    if not neighbours:
        return ItemMap([], palette, marked, [])

    rows = recommender.items.rows(item.id for item in neighbours)
    plane = principal_plane(recommender.state.space.match.vectors(rows)[0])
    angles = np.arctan2(plane[:, 1], plane[:, 0])
    places = np.vstack([_on_the_ring(angles[:_NEAREST]), _outside_the_ring(angles[_NEAREST:])])
    spots = [Spot(0.5, 0.5, _MARKED_DOT, marked.title)]
    for item, (x, y) in zip(neighbours, (0.5 + places).tolist(), strict=True):
        spots.append(Spot(x, y, _NEIGHBOUR_DOT, item.title))

    named = [label_above(spot) for spot in spots[: 1 + _NEAREST]]
    labels = labelled(spots, _AROUND_SPACING, given=named, widths=WIDTHS[:2])
    dots = _dots([marked, *neighbours], spots, labels, palette)
    return ItemMap(dots, palette, marked, neighbours[:_NEAREST])


def _popular_rows(recommender: Recommender) -> Rows:
    popularity = recommender.trained.graph.popularity
    rows = np.arange(len(popularity))
    return Scored(rows, popularity).best(_MAPPED_ITEMS, ties=rows).items


def _on_the_ring(angles: Floats) -> Floats:
    """(items, 2), in the order of their angles around the ring. No two have the same height."""
    heights = np.array([*(-line for line in reversed(_LINES)), *_LINES]) / HEIGHT
    sides = (-1) ** np.arange(len(heights))  # right and left in turn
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

    def first_screen(dot: Dot) -> int:
        return dot.label.screen if dot.label else len(WIDTHS)

    return sorted(dots, key=first_screen, reverse=True)


def _value_counts(items: list[Card]) -> dict[str, Counter[str]]:
    """The counts of each attribute's values, for the attributes that divide the items into groups.

    The attribute that would colour the most items comes first.
    """
    counts: dict[str, Counter[str]] = {}
    for item in items:
        for name, values in item.attributes.items():
            counts.setdefault(name, Counter()).update(values)

    def coloured_items(name: str) -> int:
        return sum(count for _, count in counts[name].most_common(_COLOURS))

    useful = [name for name, values in counts.items() if 1 < len(values) <= len(items) / 2]
    return {name: counts[name] for name in sorted(useful, key=coloured_items, reverse=True)}
