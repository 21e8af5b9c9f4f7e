"""What the stages of a pipeline know of the items at one moment: vectors, counters and texts.

A serving snapshot has one `ItemSpace`, which all its requests share. An item's row is its index in
every array. The "method" is the trained embedding method: its score is the `match` of a user's
vector with an item's, plus any other `signals`, such as an item-to-item term.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.activity.counters import Counters
from nearkin.arrays import Rows
from nearkin.cached import cached
from nearkin.data.texts import Texts
from nearkin.query.proxy_items import ProxyItems
from nearkin.scoring.cold_start import ColdStartMatch, KeysFromText, KeysFromUsers
from nearkin.scoring.fold_in import FoldIn
from nearkin.scoring.match import Match
from nearkin.scoring.score import Score
from nearkin.scoring.signal import Signal
from nearkin.text.vectors import ItemVectors

_MOST_PROXIES = 4  # how many of a history's latest new items get a trained item as a stand-in


@dataclass(frozen=True, eq=False)
class ItemSpace:
    """The items by row. The trained items come first, and those added since training follow."""

    match: ColdStartMatch
    signals: tuple[Signal, ...]  # the other terms of the method's score
    ties: Rows  # a tie-breaker for each item, which is the same in every process
    counters: Counters
    texts: Texts | None = None
    proxy_items: ProxyItems | None = None
    text_vectors: ItemVectors | None = None

    @classmethod
    def blank(cls, size: int) -> Self:
        """A space of `size` items of which nothing is known, for trying out one stage."""
        keys = np.zeros((size, 1), np.float32)
        match = ColdStartMatch.extending(
            Match(keys[:1], keys, encoders=(FoldIn(keys),)),
            KeysFromText(size, size, blank=np.zeros(2, np.float32)),
            KeysFromUsers.none(dim=1),
        )
        return cls(match, (), np.arange(size), Counters.empty(size, users=0, clock=0))

    @cached
    def score(self) -> Score:
        return Score(self.match, self.signals)

    @cached
    def size(self) -> int:
        return len(self.ties)

    @cached
    def trained_size(self) -> int:
        return self.match.from_text.first

    def trained_rows(self, items: Rows) -> Rows:
        """Map one user's items, oldest first, to rows that the method knows.

        A trained item stays. The latest few new items become their proxy items, if they have any,
        and the other new items become -1.
        """
        if self.size == self.trained_size:
            return items
        new = (items >= self.trained_size).nonzero()[0]
        if not len(new):
            return items
        rows = items.copy()
        rows[new] = -1
        if self.proxy_items is not None:
            latest = new[-_MOST_PROXIES:]
            rows[latest] = [self.proxy_items.row_for(item) for item in items[latest].tolist()]
        return rows
