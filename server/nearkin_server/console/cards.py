"""Items and users, as the pages show them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.model import Model
from nearkin.ranking.request import Basis, Recommendations

LIST_LENGTH = 10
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


def cards(model: Model, items: Sequence[str]) -> list[Card]:
    live, popularity = model.recommender.live, model.servable.graph.popularity
    shown, names = live.allowed(None), live.attributes.names

    def card(item: str, row: int) -> Card:
        texts = {name: ", ".join(map(_text, live.attributes.values(name, row))) for name in names}
        return Card(
            item,
            texts.pop("title", "") or item,
            {name: text for name, text in texts.items() if text},
            int(popularity[row]) if row < len(popularity) else None,
            shown is not None and not shown[row],
        )

    return [card(*pair) for pair in zip(items, live.item_rows(items).tolist(), strict=True)]


def entries(model: Model, answer: Recommendations) -> list[Entry]:
    return [
        Entry(card, found.score, cards(model, found.because))
        for card, found in zip(cards(model, answer.items), answer, strict=True)
    ]


def portrait(model: Model, user: str) -> Portrait:
    history = model.recommender.history(user)
    answer = model.recommend(user, LIST_LENGTH, explain=True)
    latest = cards(model, history[:_LONGEST_HISTORY])
    return Portrait(latest, len(history), entries(model, answer), answer.source)


def some_users(model: Model) -> list[tuple[str, int]]:
    """From busy to quiet ones, each with the number of their items."""
    graph, live = model.servable.graph, model.recommender.live
    lengths = np.diff(graph.matrix.indptr)
    ranks = np.linspace(0.02, 0.95, _SUGGESTED_USERS) * len(lengths)
    rows = np.argsort(-lengths, kind="stable")[np.unique(ranks.astype(int))].tolist()
    known = (row for row in rows if live.user_row(graph.users[row]) is not None)
    return [(graph.users[row], int(lengths[row])) for row in known]


def search(model: Model, words: str) -> tuple[list[Card], int]:
    """The most popular items with every word in their id or title, and how many there are."""
    live, graph = model.recommender.live, model.servable.graph
    new = live.item_ids(np.arange(len(graph.items), live.n_items))
    ids = pa.concat_arrays([graph.items.ids, pa.array(new, pa.large_string())])
    found = np.ones(live.n_items, bool)
    for word in words.split()[:_MOST_WORDS]:
        in_id = np.asarray(pc.match_substring(ids, word, ignore_case=True))
        found &= in_id | live.attributes.containing("title", word, live.n_items)
    rank = np.pad(graph.popularity.astype(float), (0, len(new)))
    if (named := live.item_row(words.strip())) is not None:
        rank[named] = np.inf
    rows = np.flatnonzero(found)
    best = rows[np.argsort(-rank[rows], kind="stable")[:_MOST_FOUND]]
    return cards(model, live.item_ids(best)), len(rows)


def _text(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:.12g}"
