"""A request as the pipeline's stages see it: the user, the items, and which are eligible.

`pipeline/preparing.py` builds a `Query` from a `Request`. It has rows in place of ids, and one mask
in place of the request's filters and exclusions. It is not a search text, nor the user's vector.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.cached import cached
from nearkin.kernels import scratch
from nearkin.kernels.merging import sum_by_item
from nearkin.query.item_space import ItemSpace
from nearkin.query.scored import Scored
from nearkin.query.user_embedding import UserEmbedding
from nearkin.query.user_state import UserState
from nearkin.shelves.contexts import NO_CONTEXT, Context


@dataclass(frozen=True, eq=False)
class Query:
    space: ItemSpace
    user: UserState
    embedding: UserEmbedding
    eligible: Mask  # the items that the list may hold
    context: Context = NO_CONTEXT
    unfiltered: Mask | None = None  # `eligible` before the request's filters; None without any

    @classmethod
    def example(cls, history: Sequence[int] = (), size: int = 5) -> Self:
        """A query over `size` blank items, by a user with `history`. For trying out one stage."""
        space = ItemSpace.blank(size)
        user = UserState.anonymous(history)
        return cls(space, user, UserEmbedding(space, user), ~np.isin(np.arange(size), history))

    @cached
    def eligible_items(self) -> Rows:
        return self.eligible.nonzero()[0]

    def tally(self, items: Rows, values: Floats) -> Scored:
        """The distinct eligible items with a positive value, and the sum of each one's values.

        Values of zero or less are ignored.
        """
        totals = scratch.zeros(len(self.eligible))
        return Scored(*sum_by_item(items, values, self.eligible, totals))

    def filtered(self, wanted: Mask) -> Self:
        """A copy narrowed by a request's filters, which remembers what was eligible before."""
        return self._among(self.eligible & wanted, unfiltered=self.eligible)

    def outside_filters(self) -> Self:
        """A copy whose eligible items are those that only the request's filters keep out."""
        unfiltered = self.eligible if self.unfiltered is None else self.unfiltered
        return self._among(unfiltered & ~self.eligible, self.unfiltered)

    def within(self, items: Mask) -> Self:
        return self._among(self.eligible & items, self.unfiltered)

    def without(self, items: Rows) -> Self:
        eligible = self.eligible.copy()
        eligible[items] = False
        return self._among(eligible, self.unfiltered)

    def _among(self, eligible: Mask, unfiltered: Mask | None) -> Self:
        """A copy with other masks. Several times as fast as `dataclasses.replace`."""
        return type(self)(self.space, self.user, self.embedding, eligible, self.context, unfiltered)
