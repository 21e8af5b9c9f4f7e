"""Fits the models behind the shelves (best sellers, bought together...) from a log."""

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

_MOST_IN_BASKETS = 2e6  # events; a larger log is sampled by user
_MOST_IN_HABITS = 1e6


@dataclass(frozen=True, eq=False)
class ShelfModels(Part):
    """The shelves' models in one version. Each is None, or empty, if the log cannot give it."""

    kind = "stock"
    sales: Sales | None
    contexts: Contexts
    together: Together | None = None
    repurchase: RepurchaseModel | None = None
    attribute_lifts: AttributeLifts | None = None

    @classmethod
    def fit_charts(cls, log: Interactions) -> Self:
        """Fit the models that need no history: sales, contexts and user attribute lifts."""
        attribute_lifts = None if log.user_table is None else fit_attribute_lifts(_of_goal(log))
        if log.time is None and not log.context:
            return cls(None, Contexts(), attribute_lifts=attribute_lifts)
        everything = _with_guests(log)
        sold = _of_goal(everything)
        return cls(
            None if log.time is None else Sales.of(sold, everything),
            Contexts.fit(sold, everything),
            attribute_lifts=attribute_lifts,
        )

    def with_personal(self, log: Interactions, *, has_repeats: bool) -> Self:
        """A copy with the models that depend on a basket or a user: together and repurchase."""
        size = len(log.items)
        together = None
        if log.moments:
            together = Together.of(_sample(_of_goal(_with_guests(log)), _MOST_IN_BASKETS), size)
        repurchase = None
        if has_repeats:
            repurchase = RepurchaseModel.fit(_sample(_of_goal(log), _MOST_IN_HABITS), size)
        return replace(self, together=together, repurchase=repurchase)


def _with_guests(log: Interactions) -> Interactions:
    """The log plus the events of anonymous baskets, on the items that the log knows."""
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
    """The events that `keep` selects, without renumbering the items."""
    return log if keep.all() else replace(log.select(keep), items=log.items, item=log.item[keep])
