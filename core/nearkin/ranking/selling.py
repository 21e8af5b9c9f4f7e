"""A version's counts of sales, continued with the recorded events."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.arrays import Floats, Rows
from nearkin.data.updates import Updates, mapped
from nearkin.data.weighting import DAY
from nearkin.ranking.recorded import Recorded
from nearkin.shelves.sales import Sales, faded

_SALE = np.dtype([("entry", np.int64), ("user", np.int64), ("item", np.int64)])  # `user` is a hash
_MOST_RUNS = 256


@dataclass(frozen=True, eq=False)
class Selling:
    """Of one user's events on an item, only the first counts."""

    trained: Sales
    counts: Floats  # as the trained ones, and for as many items as have sold
    runs: tuple[NDArray[np.void], ...] = ()  # of `_SALE`, oldest first

    def after(self, fresh: Updates, before: Recorded, now: Recorded) -> Self:
        """With the events and deletions that `now` has and `before` had not."""
        selling, gone = self, before.updates.hashes_of(fresh.deleted)
        if len(gone) and self.runs:
            kept = (sales := np.concatenate(self.runs))[~np.isin(sales["user"], gone)]
            selling = type(self)(self.trained, self.trained.counts)._plus(kept)
        if not fresh.events:
            return selling
        sales = np.concatenate([_sales(block.table, block.users, now) for block in fresh.events])
        sales = sales[np.argsort(sales["entry"])]
        sales = sales[np.sort(np.unique(_pairs(sales), return_index=True)[1])]
        if earlier := before.updates.events_of(users := np.setdiff1d(sales["user"], gone)):
            known = _pairs(_sales(earlier[1], users[earlier[0]], now))
            sales = sales[~np.isin(_pairs(sales), known)]
        return selling._plus(sales)

    def _plus(self, sales: NDArray[np.void]) -> Self:
        if not len(sales):
            return self
        half_lives, known = self.trained.half_lives, self.counts.shape[1]
        counts = faded(sales["item"], half_lives, known)
        counts[:, :known] += self.counts * np.exp2(-len(sales) / half_lives)[:, None]
        runs = self.runs if len(self.runs) < _MOST_RUNS else (np.concatenate(self.runs),)
        return type(self)(self.trained, counts, (*runs, sales))


def _sales(events: pa.RecordBatch, users: Rows, recorded: Recorded) -> NDArray[np.void]:
    """An old event that was recorded late says nothing of what sells now."""
    servable = recorded.servable
    counts = (recorded.weights(events) > 0) & servable.weighting.are_goal(events["type"])
    counts &= np.asarray(events["time"]) > (servable.end or 0) - DAY
    sales = np.empty(np.count_nonzero(counts), _SALE)
    sales["entry"], sales["user"] = events["entry"].filter(counts), users[counts]
    sales["item"] = mapped(pc.dictionary_encode(events["item"].filter(counts)), recorded.items.row)
    return sales


def _pairs(sales: NDArray[np.void]) -> Rows:
    return np.asarray(sales["user"] + sales["item"])
