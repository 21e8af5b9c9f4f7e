"""Learns from a log what each shelf needs."""

from dataclasses import dataclass, replace
from typing import Self

from nearkin.arrays import Mask
from nearkin.data.dealing import gathered
from nearkin.data.histories import Histories
from nearkin.data.interactions import Interactions
from nearkin.scoring.part import Part, Sizes
from nearkin.shelves.due import Due
from nearkin.shelves.sales import Sales
from nearkin.shelves.segments import Segments
from nearkin.shelves.together import Together

_MOST_IN_BASKETS, _MOST_IN_HABITS = 2e6, 1e6  # events; of a larger log, some users' are read


@dataclass(frozen=True, eq=False)
class Stock(Part):
    """Each is None where the log cannot give it."""

    kind = "stock"
    sales: Sales | None
    segments: Segments | None
    together: Together | None
    due: Due | None

    @classmethod
    def of(cls, log: Interactions, *, has_repeats: bool) -> Self:
        size, everything = len(log.items), _with_guests(log)
        sold, own = _of_goal(everything), _of_goal(log)
        return cls(
            None if log.time is None else Sales.of(sold, everything),
            None if log.segment is None else Segments.of(sold),
            Together.of(_sample(sold, _MOST_IN_BASKETS), size) if log.moments else None,
            Due.of(_sample(own, _MOST_IN_HABITS), size) if has_repeats else None,
        )

    def checked(self, sizes: Sizes) -> Self:
        return self


def _with_guests(log: Interactions) -> Interactions:
    """With what the baskets that have no user hold of its items."""
    if (guests := log.anonymous) is None:
        return log
    return log.plus(guests.select((log.items.rows(guests.items) >= 0)[guests.item]))


def _of_goal(log: Interactions) -> Interactions:
    return _some(log, log.is_goal) if log.ranks.min(log.is_goal.any()) else log


def _sample(log: Interactions, events: float) -> Histories:
    if (every := int(log.ranks.total(len(log)) // events) + 1) > 1:
        log = _some(log, log.user % every == log.user.min() % every)
    return Histories.of(gathered(replace(log, anonymous=None, marks=None)))


def _some(log: Interactions, keep: Mask) -> Interactions:
    """These events, with their items' rows as they were."""
    return log if keep.all() else replace(log.select(keep), items=log.items, item=log.item[keep])
