"""Items and users, as the pages show them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.ranking.recommender import Recommender
from nearkin.ranking.request import Basis, Recommendations, Request

_LIST_LENGTH = 10
_LONGEST_HISTORY = 200
_SUGGESTED_USERS = 12
_MOST_FOUND = 50
_MOST_WORDS = 8


@dataclass(frozen=True)
class Card:
    id: str
    title: str  # the id, where it has none
    attributes: dict[str, str]
    users: int | None  # None for an item that came after training
    is_hidden: bool


@dataclass(frozen=True)
class Entry:
    """One place in a list."""

    item: Card
    score: float
    because: list[Card]


@dataclass(frozen=True)
class Portrait:
    """What one version knows of a user, and offers them."""

    history: list[Card]
    history_length: int
    entries: list[Entry]
    source: Basis


def cards(recommender: Recommender, ids: Sequence[str]) -> list[Card]:
    items, popularity = recommender.items, recommender.servable.graph.popularity
    rows = items.rows(ids)
    values = {name: items.attributes.values(name, rows) for name in items.attributes.names}

    def card(place: int, row: int) -> Card:
        texts = {name: ", ".join(map(_text, column[place])) for name, column in values.items()}
        return Card(
            ids[place],
            texts.pop("title", "") or ids[place],
            {name: text for name, text in texts.items() if text},
            int(popularity[row]) if row < len(popularity) else None,
            not items.shown[row],
        )

    return [card(*pair) for pair in enumerate(rows.tolist())]


def similar(recommender: Recommender, item: str) -> list[Entry]:
    return _entries(recommender, *recommender.similar([item], Request(k=_LIST_LENGTH)))


def portrait(recommender: Recommender, user: str) -> Portrait:
    history = recommender.history(user)
    [answer] = recommender.recommend([Request(user, _LIST_LENGTH, explain=True)])
    latest = cards(recommender, history[:_LONGEST_HISTORY])
    return Portrait(latest, len(history), _entries(recommender, answer), answer.source)


def some_users(recommender: Recommender) -> list[tuple[str, int]]:
    """From busy to quiet ones, each with the number of their items."""
    graph = recommender.servable.graph
    lengths = np.diff(graph.matrix.indptr)
    ranks = np.linspace(0.02, 0.95, _SUGGESTED_USERS) * len(lengths)
    rows = np.argsort(-lengths, kind="stable")[np.unique(ranks.astype(int))].tolist()
    known = (row for row in rows if recommender.current.user_row(graph.users[row]) >= 0)
    return [(graph.users[row], int(lengths[row])) for row in known]


def search(recommender: Recommender, words: str) -> tuple[list[Card], int]:
    """The most popular items with every word in their id or title, and how many there are."""
    items = recommender.items
    ids = pa.concat_arrays([items.trained.ids, pa.array(items.new_ids, pa.large_string())])
    found = np.ones(len(items), bool)
    for word in words.split()[:_MOST_WORDS]:
        in_id = np.asarray(pc.match_substring(ids, word, ignore_case=True))
        found &= in_id | items.attributes.containing("title", word)
    rank = recommender.current.popularity.astype(float)
    rank[items.rows([words.strip()])] = np.inf
    rows = np.flatnonzero(found)
    best = rows[np.argsort(-rank[rows], kind="stable")[:_MOST_FOUND]]
    return cards(recommender, items.ids(best)), len(rows)


def _entries(recommender: Recommender, answer: Recommendations) -> list[Entry]:
    return [
        Entry(card, found.score, cards(recommender, found.because))
        for card, found in zip(cards(recommender, answer.items), answer, strict=True)
    ]


def _text(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:.12g}"
