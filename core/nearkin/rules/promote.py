"""Gives some items at least a share of a list, by moving the best of them up."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Mask
from nearkin.query.query import Query
from nearkin.query.scored import NO_ITEMS, Ranking, Scored
from nearkin.rules.cap import CapRule, CapTally
from nearkin.rules.rule import Rule

_ROUNDING = 1e-9  # 0.28 times 25 is a little over 7
_ITEMS_AT_ONCE = 16
_Pairs = Iterator[tuple[int, float]]  # items with their scores


class PromotedItems(NamedTuple):
    items: Mask
    share: float
    search: Callable[[], Ranking]  # a list of only those items, for when the head has too few


@dataclass(frozen=True, eq=False)
class PromoteRule(Rule):
    """Gives each promotion its share of every prefix of the list, as far as pins and cap allow.

    Where two promotions need one place, the earlier gets it. The cap and diversity run inside this
    rule: after it, they would undo the share.
    """

    promotions: Sequence[PromotedItems]
    pins: Mapping[int, int] = field(default_factory=dict)  # that a later rule puts in, by place
    cap: CapRule | None = None
    diversity: Rule | None = None
    moved: dict[int, int] = field(default_factory=dict)  # for each moved item, which promotion

    def apply(self, query: Query, ranking: Ranking) -> Ranking:
        head = next(ranking, NO_ITEMS)
        making = _List(self, head)
        usual = _thinned(chain([head], ranking), making.tally)
        if self.diversity is not None:
            usual = self.diversity.apply(query, usual)
        for item, score in _one_by_one(usual):
            while item not in making.items and making.lacks(item):
                yield making.new_block()  # the reader may have enough, and a search costs
                making.promote(score)
            making.add(item, score)
            if len(making.unread) >= _ITEMS_AT_ONCE:
                yield making.new_block()
        yield making.new_block()


class _List:
    """The state of one list while `PromoteRule` builds it, item by item."""

    def __init__(self, rule: PromoteRule, head: Scored) -> None:
        self._rule = rule
        self.tally = rule.cap.tally() if rule.cap else None
        self._supplies = [_supply(promotion, head, self.tally) for promotion in rule.promotions]
        self._open = list(range(len(rule.promotions)))  # promotions that may have items left
        self._counts = [0] * len(rule.promotions)
        self._length = 0  # with the pins, also those that follow the next free place
        self.items: set[int] = set()  # that were added, or that the cap refused
        self.unread: list[tuple[int, float]] = []
        self._pass_pins()
        self._reserve_place()

    def lacks(self, item: int) -> bool:
        """Whether the next free place belongs to a promotion that this item is not part of."""
        due = self._next_short_promotion()
        return due is not None and not self._rule.promotions[due].items[item]

    def promote(self, score: float) -> None:
        """Fill the next free place with the best item of the promotion that it belongs to."""
        due = self._next_short_promotion()
        assert due is not None
        for item, _ in self._supplies[due]:
            if self.add(item, score):
                self._rule.moved[item] = due
                return
        self._open.remove(due)

    def add(self, item: int, score: float) -> bool:
        """Append the item. False if the list has it already, or the cap has no room for it."""
        if item in self.items:
            return False
        self.items.add(item)
        if self.tally and not self.tally.admit(item):
            return False
        self.unread.append((item, score))
        self._count(item)
        self._reserve_place()
        return True

    def new_block(self) -> Scored:
        """The items that were added since the previous block."""
        if not self.unread:
            return NO_ITEMS
        items, scores = zip(*self.unread, strict=True)
        self.unread = []
        return Scored(np.array(items, np.int64), np.array(scores, np.float32))

    def _next_short_promotion(self) -> int | None:
        """The first promotion that falls short unless it gets the next free place."""
        for number in self._open:
            share = self._rule.promotions[number].share
            if self._counts[number] < math.ceil(share * self._length - _ROUNDING):
                return number
        return None

    def _reserve_place(self) -> None:
        """Extend the length over the next free place, and over the pins right after it.

        That place is the last chance to meet a share before those pins count too.
        """
        self._length += 1
        self._pass_pins()

    def _pass_pins(self) -> None:
        while self._length in self._rule.pins:
            self._count(self._rule.pins[self._length])
            self._length += 1

    def _count(self, item: int) -> None:
        for number, promotion in enumerate(self._rule.promotions):
            if promotion.items[item]:
                self._counts[number] += 1


def _supply(promotion: PromotedItems, head: Scored, tally: CapTally | None) -> _Pairs:
    """A promotion's items, best first: those in the head, then those of its own search."""
    yield from _one_by_one(iter([head[promotion.items[head.items]]]))
    yield from _one_by_one(_thinned(promotion.search(), tally))


def _thinned(ranking: Ranking, tally: CapTally | None) -> Ranking:
    return tally.thinned(ranking) if tally else ranking


def _one_by_one(ranking: Ranking) -> _Pairs:
    for block in ranking:
        for start in range(0, len(block), _ITEMS_AT_ONCE):
            end = start + _ITEMS_AT_ONCE
            yield from zip(
                block.items[start:end].tolist(), block.scores[start:end].tolist(), strict=True
            )
