"""How each shelf is filled."""

import numpy as np

from nearkin.arrays import Mask, Rows
from nearkin.data.histories import Histories
from nearkin.errors import InputError
from nearkin.ranking.choice import Choice
from nearkin.ranking.current import Askers, Current
from nearkin.ranking.reasons import reasons, strongest
from nearkin.ranking.request import Basis, Request, Shelf
from nearkin.ranking.second_stage import SecondStage
from nearkin.ranking.selection import best
from nearkin.ranking.table import Table
from nearkin.scoring.people import MOST_EVENTS
from nearkin.shelves.stock import Stock


class ForYou:
    """The model's own ranking, and what sells now for a stranger. The other shelves amend it."""

    averse = True  # whether what is like a dislike is lowered

    def __init__(self, current: Current, request: Request) -> None:
        """Refuses a shelf that the model's data cannot give."""
        self._current, self._segment, self._ties = current, request.segment, current.items.ties

    def choice(self, askers: Askers, again: bool) -> Choice:
        """What each may get, before the request narrows it. `again` allows what they have seen."""
        return Choice(len(self._current.items), askers.banned(again))

    def lists(self, askers: Askers, choice: Choice, k: int) -> Table:
        current, table = self._current, Table.empty(len(askers.seen), k)
        if len(places := np.flatnonzero(askers.known)):
            ranker, people = current.servable.ranker, askers.people.take(places)
            select = best if ranker is None else SecondStage(ranker).best
            table.put(places, select(current, people, choice.take(places), k))
        if len(places := np.flatnonzero(~askers.known)):
            table.put(places, current.chart(self._segment).best(choice.take(places), k, self._ties))
        return table

    def basis(self, askers: Askers, place: int) -> Basis:
        return askers.basis(place)

    def reasons(self, asker: Askers, items: Rows) -> list[tuple[str, ...]]:
        return reasons(self._current, asker, items)

    @property
    def _stock(self) -> Stock:
        if (stock := self._current.servable.stock) is None:
            raise InputError("This version was trained before shelves existed. Train it again.")
        return stock


class Again(ForYou):
    """Each one's own items, by how due they are."""

    averse = False

    def __init__(self, current: Current, request: Request) -> None:
        super().__init__(current, request)
        if (due := self._stock.due) is None:
            raise InputError(
                "The shelf again needs repeats, and in the model's data no user has an item "
                "twice. Train on a row for each event."
            )
        self._due = due

    def choice(self, askers: Askers, again: bool) -> Choice:
        return super().choice(askers, again=True)

    def lists(self, askers: Askers, choice: Choice, k: int) -> Table:
        table = Table.empty(len(askers.seen), k)
        for places in choice.blocks():
            had = askers.take(places).had.in_order().latest(MOST_EVENTS)
            whose, items, chances = self._due.chances(had, self._current.now)
            chances[choice.take(places).rules_out(whose, items)] = -np.inf
            lists = Table.empty(len(places), k).with_each(whose, items, chances, self._ties)
            table.put(places, lists)
        return table

    def reasons(self, asker: Askers, items: Rows) -> list[tuple[str, ...]]:
        return [()] * len(items)


class Trending(ForYou):
    """What sells more than it did."""

    def __init__(self, current: Current, request: Request) -> None:
        super().__init__(current, request)
        if self._stock.sales is None:
            raise InputError(
                "The shelf trending needs times, and the model's data has none. Train with --time."
            )

    def lists(self, askers: Askers, choice: Choice, k: int) -> Table:
        return self._current.chart(self._segment, trending=True).best(choice, k, self._ties)

    def basis(self, askers: Askers, place: int) -> Basis:
        return Basis.POPULAR

    def reasons(self, asker: Askers, items: Rows) -> list[tuple[str, ...]]:
        return [()] * len(items)


class New(ForYou):
    """Of the items that have just arrived, those that suit each and that they have not had."""

    def __init__(self, current: Current, request: Request) -> None:
        super().__init__(current, request)
        if self._stock.sales is None and len(current.items) == len(current.items.trained):
            raise InputError(
                "The shelf new needs times, or items that came after training, and the model has "
                "neither. Train with --time, or upsert the new items."
            )

    def choice(self, askers: Askers, again: bool) -> Choice:
        return super().choice(askers, again=False).within(arrivals(self._current))


class Together(ForYou):
    """What completes the basket in a request's `history`."""

    averse = False  # to dislike one tent says nothing against the pegs for another

    def __init__(self, current: Current, request: Request) -> None:
        super().__init__(current, request)
        if not request.history:
            raise InputError("The shelf together needs a history. Give the basket's items in it.")
        if (together := self._stock.together) is None:
            raise InputError(
                "The shelf together needs baskets of several items, and the model's data has "
                "none. Train with --basket."
            )
        self._together = together

    def choice(self, askers: Askers, again: bool) -> Choice:
        return Choice(len(self._current.items), askers.banned(again).then(_session(askers)))

    def lists(self, askers: Askers, choice: Choice, k: int) -> Table:
        table = Table.empty(len(askers.seen), k)
        baskets, everything = self._baskets(askers), np.arange(choice.size)
        for places in choice.blocks():
            scores = self._together.scores(baskets.take(places))
            scores = np.pad(scores, ((0, 0), (0, choice.size - scores.shape[1])))
            scores = choice.take(places).open(everything, scores)
            lists = Table.empty(len(places), k).with_best(everything, scores, self._ties)
            table.put(places, lists)
        return table

    def basis(self, askers: Askers, place: int) -> Basis:
        return Basis.FOLDED_IN if _session(askers).lengths[place] else Basis.POPULAR

    def reasons(self, asker: Askers, items: Rows) -> list[tuple[str, ...]]:
        basket, table = self._baskets(asker).items, self._together.companions
        basket, trained = basket[self._current.items.shown[basket]], items < table.shape[1]
        shares = table[basket][:, items * trained].toarray() * trained
        return strongest(self._current, asker.seen, basket, shares)

    def _baskets(self, askers: Askers) -> Histories:
        return self._current.as_trained(_session(askers)).summed


def shelf_for(current: Current, request: Request) -> ForYou:
    kinds = {Shelf.AGAIN: Again, Shelf.TRENDING: Trending, Shelf.NEW: New, Shelf.TOGETHER: Together}
    return (kinds[request.shelf] if request.shelf else ForYou)(current, request)


def arrivals(current: Current) -> Mask:
    """The items whose events are recent, or came after training, or are still to come."""
    is_new = np.arange(len(current.items)) >= len(current.items.trained)
    if current.selling is not None:
        is_new[current.selling.trained.arrivals] = True
    return is_new


def _session(askers: Askers) -> Histories:
    assert askers.session is not None
    return askers.session
