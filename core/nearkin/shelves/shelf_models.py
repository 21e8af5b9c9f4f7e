"""Fits the models behind the shelves (best sellers, bought together...) from a log.

A shelf is a kind of list. These models do not depend on the embedding method, and a version stores
them beside it. Most learn from the events of the goal's type, such as purchases. A "rank" is one
process of a distributed training.
"""

from dataclasses import dataclass, replace
from typing import Self

from nearkin.arrays import Mask
from nearkin.data.histories import Histories
from nearkin.data.interactions import Interactions
from nearkin.data.sharding import gathered
from nearkin.scoring.part import Part
from nearkin.shelves.attribute_fit import fit_attribute_lifts
from nearkin.shelves.attribute_lifts import AttributeLifts
from nearkin.shelves.contexts import Contexts
from nearkin.shelves.repurchase import RepurchaseModel
from nearkin.shelves.sales import Sales
from nearkin.shelves.together import Together

# A larger log is sampled by user, down to so many events.
_MOST_EVENTS_FOR_TOGETHER = 2e6
_MOST_EVENTS_FOR_REPURCHASE = 1e6


@dataclass(frozen=True, eq=False)
class ShelfModels(Part):
    """The shelves' models in one version. Each is None, or empty, if the log cannot give it."""

    kind = "stock"  # its name in stored versions
    sales: Sales | None
    contexts: Contexts
    together: Together | None = None
    repurchase: RepurchaseModel | None = None
    attribute_lifts: AttributeLifts | None = None

    @classmethod
    def fit_charts(cls, log: Interactions) -> Self:
        """Fit the models that need no history: sales, contexts and user attribute lifts."""
        attribute_lifts = None if log.user_table is None else fit_attribute_lifts(_goal_events(log))
        if log.time is None and not log.context:
            return cls(sales=None, contexts=Contexts(), attribute_lifts=attribute_lifts)
        everything = _with_anonymous(log)
        sold = _goal_events(everything)
        return cls(
            sales=None if log.time is None else Sales.fit(sold, everything),
            contexts=Contexts.fit(sold, everything),
            attribute_lifts=attribute_lifts,
        )

    def with_personal(self, log: Interactions, *, has_repeats: bool) -> Self:
        """A copy with the models that depend on a basket or a user: together and repurchase."""
        size = len(log.items)
        together = None
        if log.moments:  # times, an order or baskets
            sold = _goal_events(_with_anonymous(log))
            together = Together.fit(_sample(sold, _MOST_EVENTS_FOR_TOGETHER), size)
        repurchase = None
        if has_repeats:
            sold = _goal_events(log)
            repurchase = RepurchaseModel.fit(_sample(sold, _MOST_EVENTS_FOR_REPURCHASE), size)
        return replace(self, together=together, repurchase=repurchase)


def _with_anonymous(log: Interactions) -> Interactions:
    """The log plus the events of anonymous baskets, on the items that the log knows."""
    anonymous = log.anonymous
    if anonymous is None:
        return log
    is_known_item = log.items.rows(anonymous.items) >= 0
    return log.plus(anonymous.select(is_known_item[anonymous.item]))


def _goal_events(log: Interactions) -> Interactions:
    """The events of the goal's type, or all events if some rank has none of that type."""
    every_rank_has_some = log.ranks.min(log.is_goal.any())
    return _selected(log, log.is_goal) if every_rank_has_some else log


def _sample(log: Interactions, most_events: float) -> Histories:
    """The histories of every n-th user, from all ranks."""
    stride = int(log.ranks.total(len(log)) // most_events) + 1
    if stride > 1:
        log = _selected(log, log.user % stride == log.user.min() % stride)
    return Histories.of(gathered(replace(log, anonymous=None, marks=None)))


def _selected(log: Interactions, keep: Mask) -> Interactions:
    """The events that `keep` selects, without renumbering the items."""
    return log if keep.all() else replace(log.select(keep), items=log.items, item=log.item[keep])
