"""View models for the console's templates: an item as a `Card`, and a list as an `Offer`.

A card has an item's title, attributes and state. The pages call these functions with a
`Recommender`, which answers for one trained version of a model. A "shelf" is a kind of list, such
as trending items.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from nearkin.arrays import Mask, Rows
from nearkin.errors import InputError
from nearkin.pipeline.recommender import Recommender
from nearkin.query.request import Basis, Recommendations, Request
from nearkin.query.shelf import Shelf
from nearkin_server.console.paging import PAGE_LENGTH, Page, page_of


@dataclass(frozen=True)
class Card:
    """What a page shows of one item."""

    id: str
    title: str  # the id, where it has none
    attributes: dict[str, tuple[str, ...]]
    users: int  # how many users have had it
    is_new: bool  # it came after training
    is_hidden: bool  # by an upsert
    is_unlisted: bool  # it has events, but neither the items table nor an upsert offers it


@dataclass(frozen=True)
class Entry:
    """One place in a list."""

    item: Card
    score: float
    because: list[Card]  # the user's items that explain it
    rules: Sequence[str]  # the labels of the placement's rules that put it here


@dataclass(frozen=True)
class Offer:
    """One version's answer to a request."""

    entries: list[Entry]
    source: Basis
    corrected_query: str

    @property
    def ids(self) -> list[str]:
        return [entry.item.id for entry in self.entries]


def cards(recommender: Recommender, ids: Sequence[str]) -> list[Card]:
    """A card for each of these items that the version knows."""
    items = recommender.items
    popularity = recommender.state.popularity
    rows = items.rows(ids)
    are_hidden = hidden(recommender, rows)
    values = {name: items.attributes.values(name, rows) for name in items.attributes.names}

    def card(place: int, id: str) -> Card:
        row = int(rows[place])
        texts = {name: tuple(map(text, column[place])) for name, column in values.items()}
        return Card(
            id,
            ", ".join(texts.pop("title", ())).strip() or id,
            {name: own for name, own in texts.items() if any(own)},
            int(popularity[row]),
            is_new=row >= len(items.trained),
            is_hidden=bool(are_hidden[place]),
            is_unlisted=not (items.shown[row] or are_hidden[place]),
        )

    return [card(place, id) for place, id in enumerate(items.ids(rows))]


def cards_of_rows(recommender: Recommender, rows: Rows) -> list[Card]:
    return cards(recommender, recommender.items.ids(rows))


def hidden(recommender: Recommender, rows: Rows) -> Mask:
    """Which of these items an upsert has hidden."""
    are_hidden = ~recommender.items.shown[rows]
    if are_hidden.any():
        changes = recommender.state.updates.items
        ids = recommender.items.all_ids().take(rows[are_hidden])
        hidden_ids = changes["item"].filter(changes["hidden"]).cast(ids.type)
        are_hidden[are_hidden.nonzero()] = np.asarray(pc.is_in(ids, hidden_ids.combine_chunks()))
    return are_hidden


def page(
    recommender: Recommender, rows: Rows, number: int, length: int = PAGE_LENGTH
) -> Page[Card]:
    """One page of the cards of these rows. Only that page's cards are built."""

    def cards_in(part: slice) -> list[Card]:
        return cards_of_rows(recommender, rows[part])

    return page_of(len(rows), number, cards_in, length)


def offer(recommender: Recommender, request: Request, *, popular: bool = False) -> Offer:
    """Answer a request, with its explanations. `popular` gives an anonymous user's list."""
    rank = recommender.popular if popular else recommender.recommend
    [answer] = rank([replace(request, explain=True)])
    return _offer(recommender, answer)


def shelves(recommender: Recommender, request: Request) -> list[Shelf]:
    """The shelves that the version can fill for this request."""
    possible = []
    for shelf in Shelf:
        with suppress(InputError):
            recommender.check(replace(request, shelf=shelf))
            possible.append(shelf)
    return possible


def similar(recommender: Recommender, item: str, k: int = 10) -> Offer:
    [answer] = recommender.similar([item], Request(k=k))
    return _offer(recommender, answer)


def _offer(recommender: Recommender, answer: Recommendations) -> Offer:
    ids = list({id for found in answer for id in (found.id, *found.because)})
    named = {card.id: card for card in cards(recommender, ids)}
    titles = Counter(card.title for card in named.values())

    def reason(card: Card) -> Card:
        """A reason is shown by its title alone, so one that shares its title gets its id too."""
        return replace(card, title=f"{card.title} ({card.id})") if titles[card.title] > 1 else card

    rules = answer.rules or [()] * len(answer)
    entries = [
        Entry(named[found.id], found.score, [reason(named[id]) for id in found.because], own)
        for found, own in zip(answer, rules, strict=True)
    ]
    return Offer(entries, answer.source, answer.corrected_query)


def text(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:.12g}"
