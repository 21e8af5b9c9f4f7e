"""What a list may hold."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.histories import Histories

_BLOCK_CELLS = 1 << 21  # people times items
_CELLS_A_SEARCH = 1024  # of a mask, cleared in the time of one binary search


@dataclass(frozen=True, eq=False)
class Choice:
    """The items that each of some people may get."""

    size: int  # of the catalogue
    banned: Histories  # each one's own
    allowed: Mask | None = None  # for all of them

    def take(self, places: Rows) -> "Choice":
        whole = len(places) == len(self.banned)
        return self if whole else replace(self, banned=self.banned.take(places))

    def within(self, allowed: Mask) -> "Choice":
        allowed = allowed if self.allowed is None else allowed & self.allowed
        return replace(self, allowed=None if allowed.all() else allowed)

    def blocks(self) -> list[Rows]:
        """The places of some people at a time, so that their scores for every item are few."""
        count, step = len(self.banned), max(_BLOCK_CELLS // self.size, 1)
        return np.split(np.arange(count), range(step, count, step))

    @property
    def rows(self) -> Rows:
        return np.arange(self.size) if self.allowed is None else np.flatnonzero(self.allowed)

    def depth(self, wanted: int) -> int:
        """How far to search for so many candidates: the fewer qualify, the deeper they lie."""
        if self.allowed is None:
            return wanted
        qualifying = int(np.count_nonzero(self.allowed))
        needed = wanted * self.size // max(qualifying, 1)
        return needed if needed < qualifying else self.size

    def rules_out(self, places: Rows, items: Rows) -> Mask:
        """For the people at these places, whether each item is none, or may not be theirs."""
        if np.broadcast(places, items).size * _CELLS_A_SEARCH < len(self.banned) * self.size:
            cells, banned = places * np.int64(self.size) + items, self._banned_cells
            out = banned[banned.searchsorted(cells)] == cells
        else:
            out = self._is_banned[places, items]
        out |= items < 0
        return np.asarray(out if self.allowed is None else out | ~self.allowed[items])

    def open(self, items: Rows, scores: Floats) -> Floats:
        """The (people, any) scores, with -inf for what is ruled out."""
        return np.where(self.rules_out(np.arange(len(scores))[:, None], items), -np.inf, scores)

    @cached_property
    def _banned_cells(self) -> Rows:
        """Those of `_is_banned` in rising order, and one past its end."""
        cells = self.banned.people * np.int64(self.size) + self.banned.items
        return np.sort(np.append(cells, len(self.banned) * self.size))

    @cached_property
    def _is_banned(self) -> Mask:
        banned = np.zeros((len(self.banned), self.size), bool)
        banned[self.banned.people, self.banned.items] = True
        return banned
