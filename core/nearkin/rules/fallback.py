"""When a list runs out of items, continues it with the list of another shelf.

A shelf is a kind of list, such as trending items. A placement, the stored settings of one place on
a page, names the shelves to fall back on.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from nearkin.arrays import Rows
from nearkin.query.query import Query
from nearkin.query.scored import NO_ITEMS, Ranking, Scored
from nearkin.rules.rule import Rule


@dataclass(frozen=True, eq=False)
class FallbackRule(Rule):
    """Appends `other_list`. Shelves differ in scale, so its scores are capped at the last one."""

    other_list: Callable[[Rows], Ranking]  # without the given items; called only if it is needed
    added: list[Rows] = field(default_factory=list)  # records the appended items, for `explain`

    def apply(self, query: Query, ranking: Ranking) -> Ranking:
        listed = [NO_ITEMS.items]
        lowest = np.float32(np.inf)
        for block in ranking:
            listed.append(block.items)
            if len(block):
                lowest = block.scores[-1]
            yield block
        for block in self.other_list(np.concatenate(listed)):
            self.added.append(block.items)
            yield Scored(block.items, np.minimum(block.scores, lowest))
