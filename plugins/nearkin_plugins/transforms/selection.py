"""The transforms that drop events before training: `min-counts` (a k-core) and `window`.

A "rank" is one process of a distributed training, which holds a share of the users.
"""

from dataclasses import dataclass

import numpy as np

from nearkin import Graph, InputError, Interactions, Spread, Transform, hookimpl, option


@dataclass(frozen=True)
class MinCounts(Transform):
    """Keeps only users and items with enough partners, again and again until all that remain do."""

    name = "min-counts"
    spread = Spread.USERS
    user: int = option(2, "Fewest distinct items that a user must have.", minimum=1)
    item: int = option(2, "Fewest distinct users that an item must have.", minimum=1)

    def apply(self, log: Interactions) -> Interactions:
        pairs = Graph.of(log).matrix.astype(bool)
        # 1 while a user or an item is kept, so that a product with `pairs` counts kept partners.
        users = np.ones(len(log.users), np.int32)
        items = np.ones(len(log.items), np.int32)
        while True:
            kept_users = users * (pairs @ items >= self.user)
            kept_items = items * (log.ranks.sum(kept_users @ pairs) >= self.item)
            dropped = users.sum() - kept_users.sum() + items.sum() - kept_items.sum()
            if not log.ranks.total(dropped):
                return log.select((users[log.user] & items[log.item]) > 0)
            users = kept_users
            items = kept_items


@dataclass(frozen=True)
class Window(Transform):
    """Keeps only the latest events."""

    name = "window"
    spread = Spread.USERS
    days: float = option(365.0, "How far back to go from the last event.", minimum=0)

    def apply(self, log: Interactions) -> Interactions:
        times = log.on_timeline().time
        if times is None:
            raise InputError("The transform window needs times. Name their column with --time.")
        return log.select(times >= log.ranks.max(times.max()) - self.days * 86_400)


@hookimpl
def graph_transforms() -> list[type[Transform]]:
    return [MinCounts, Window]
