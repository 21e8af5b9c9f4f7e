"""Made-up logs and graphs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.data.vocabulary import Vocabulary

START = 1_700_000_000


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
    user, item = [], []
    for number in range(users):
        odds = appeal * np.where(np.arange(items) % tastes == number % tastes, 30, 1)
        picks = rng.choice(items, events, replace=False, p=odds / odds.sum())
        user += [f"u{number}"] * events
        item += [f"i{pick}" for pick in rng.permutation(picks)]
    time = START + rng.integers(0, 90 * 86_400, len(user)) if timed else None
    return Interactions.from_columns(user, item, time=time)


def awkward_graphs(*, plain_too: bool) -> Iterator[tuple[str, Graph]]:
    """Each with the words that describe it."""
    usual = planted(24, 16, tastes=2, events=4)
    idle = Vocabulary.encode(["z"])[0]  # the last in order, so no row changes its number
    logs = {
        "one pair": _log("ax"),
        "one user": _log("ax ay az"),
        "one item": _log("ax bx cx"),
        "parts that are not connected": _log("ax ay bx cz dz ew"),
        "a user and an item without a pair": replace(
            usual, users=usual.users.union(idle), items=usual.items.union(idle)
        ),
        "weights from 0.001 to a million": replace(
            usual, weight=np.geomspace(1e-3, 1e6, len(usual), dtype=np.float32)
        ),
        "a hub": Interactions.from_columns(
            [f"u{n}" for n in range(200)] + ["u0"], [*"x" * 200, "y"]
        ),
    }
    yield from ((words, Graph.of(log)) for words, log in logs.items())
    if plain_too:
        yield "plain nodes, loops and repeats", Graph.plain(_log("aa ab ab ba bc cd de ef ff"))
        yield "directed edges and a dead end", Graph.plain(_log("ab bc cd de ef"), directed=True)


def _log(pairs: str) -> Interactions:
    return Interactions.from_columns(*zip(*pairs.split(), strict=True))
