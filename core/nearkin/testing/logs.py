"""Synthetic logs, catalogs and graphs with a known structure, for tests.

In a `planted` log, users and items fall into groups ("tastes"), and users mostly pick items of
their own group. In `routes` and `walks`, an item mostly predicts the next one. A method that works
must find that structure.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from nearkin.data.catalog import Catalog
from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.data.vocabulary import Vocabulary

START = 1_700_000_000  # seconds since 1970; the logs' times follow it
_COLOURS = "red", "green", "blue", "black"
# Words for titles: one group for each of the six planted tastes.
_WORDS_BY_TASTE = (
    "garden spade seeds",
    "kitchen whisk oven",
    "camping tent stove",
    "office stapler desk",
    "baby bottle cradle",
    "guitar strings amplifier",
)


def planted(
    users: int = 300,
    items: int = 120,
    tastes: int = 6,
    events: int = 15,
    *,
    timed: bool = False,
    seed: int = 0,
) -> Interactions:
    """Users `u0...` who mostly pick items `i0...` of their own taste: their number % `tastes`."""
    rng = np.random.default_rng(seed)
    appeal = rng.uniform(0.3, 1, items)
    user = []
    item = []
    for number in range(users):
        odds = appeal * np.where(np.arange(items) % tastes == number % tastes, 30, 1)
        picks = rng.choice(items, events, replace=False, p=odds / odds.sum())
        user += [f"u{number}"] * events
        item += [f"i{pick}" for pick in rng.permutation(picks)]
    time = START + rng.integers(0, 90 * 86_400, len(user)) if timed else None
    return Interactions.from_columns(user, item, time=time)


def routes(users: int = 400, items: int = 300, events: int = 12, *, seed: int = 0) -> Interactions:
    """Users `u0...` who go from item `iN` to one of the next three, and now and then jump.

    A jump comes days after the last event, and any other event a minute after it.
    """
    rng = np.random.default_rng(seed)
    jumps = (rng.random((users, events)) < 0.2) | (np.arange(events) == 0)
    moves = np.where(jumps, rng.integers(items, size=jumps.shape), rng.integers(1, 4, jumps.shape))
    pauses = np.where(jumps, rng.integers(86_400, 20 * 86_400, jumps.shape), 60)
    return Interactions.from_columns(
        [f"u{number}" for number in range(users) for _ in range(events)],
        [f"i{number}" for number in (moves.cumsum(axis=1) % items).ravel()],
        time=START + pauses.cumsum(axis=1).ravel(),
    )


def walks(users: int = 300, items: int = 60, events: int = 12) -> Interactions:
    """An ordered log in which item `iN` is followed by `iN+1` 70% of the time, else by any."""
    rng = np.random.default_rng(0)
    strides = rng.integers(items, size=(users, events))
    strides[:, 1:][rng.random((users, events - 1)) < 0.7] = 1
    user = [f"u{number}" for number in range(users) for _ in range(events)]
    item = [f"i{number}" for number in strides.cumsum(axis=1).ravel() % items]
    return in_order(Interactions.from_columns(user, item))


def in_order(log: Interactions) -> Interactions:
    """The log with its row order as the order of the events."""
    return replace(log, order=np.arange(len(log), dtype=np.float64))


def titles(items: Vocabulary) -> Catalog:
    """A catalog in which item `iN` has a random colour and two words of its taste, N % 6."""
    rng = np.random.default_rng(0)
    words = np.array([group.split() for group in _WORDS_BY_TASTE])
    tastes = [int(item[1:] or 0) % len(words) for item in items]
    names = [
        [rng.choice(_COLOURS), *rng.choice(words[taste], 2, replace=False)] for taste in tastes
    ]
    return Catalog(items, pa.table({"title": [" ".join(name) for name in names]}))


def awkward_graphs(*, plain_too: bool, ordered: bool) -> Iterator[tuple[str, Graph]]:
    """Edge-case graphs that a method must embed or refuse, each with a description."""
    usual = planted(24, 16, tastes=2, events=4)
    unused_id, _ = Vocabulary.encode(["z"])  # the last in order, so no row changes its number
    logs = {
        "one pair": _log("ax"),
        "one user": _log("ax ay az"),
        "one item": _log("ax bx cx"),
        "parts that are not connected": _log("ax ay bx cz dz ew"),
        "a user and an item without a pair": replace(
            usual, users=usual.users.union(unused_id), items=usual.items.union(unused_id)
        ),
        "weights from 0.001 to a million": replace(
            usual, weight=np.geomspace(1e-3, 1e6, len(usual), dtype=np.float32)
        ),
        "a hub": Interactions.from_columns(
            [f"u{n}" for n in range(200)] + ["u0"], [*"x" * 200, "y"]
        ),
    }
    for description, log in logs.items():
        yield description, Graph.of(in_order(log) if ordered else log)
    if plain_too:
        yield "plain nodes, loops and repeats", Graph.plain(_log("aa ab ab ba bc cd de ef ff"))
        yield "directed edges and a dead end", Graph.plain(_log("ab bc cd de ef"), directed=True)


def _log(pairs: str) -> Interactions:
    """A log from pairs of one-letter ids: `ax by` is user a with item x, and user b with item y."""
    return Interactions.from_columns(*zip(*pairs.split(), strict=True))
