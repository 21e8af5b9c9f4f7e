"""Gives a placement's promoted items at least a share of a list, by moving the best of them up.

A placement is the stored settings of one place on a page, and may say, for example, that a quarter
of the list is one brand's. Promoted items come from the list's first block (its head), and then
from a search of their own. The cap limits how many items share a value of an attribute.
"""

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

_ROUNDING = 1e-9  # in floats, 0.28 times 25 is a little over 7, and must not round up to 8
_ITEMS_AT_ONCE = 16  # the size of the blocks in which the list is read and passed on
_ScoredItems = Iterator[tuple[int, float]]  # items with their scores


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
    pins: Mapping[int, int] = field(default_factory=dict)  # by place; `PinRule` inserts them later
    cap: CapRule | None = None
    diversity: Rule | None = None
    # Records each item that was moved up, with the index of its promotion, for `explain`.
    moved: dict[int, int] = field(default_factory=dict)

    def apply(self, query: Query, ranking: Ranking) -> Ranking:
        """Walk down the usual list. Where a share would fall short, insert a promoted item."""
        head = next(ranking, NO_ITEMS)
        builder = _ListBuilder(self, head)
        usual = _short_blocks(chain([head], ranking), builder.tally)
        if self.diversity is not None:
            usual = self.diversity.apply(query, usual)
        for item, score in _one_by_one(usual):
            while item not in builder.considered and builder.must_wait(item):
                yield builder.take_block()  # the page may be full already, which saves a search
                builder.promote(score)
            builder.add(item, score)
            if len(builder.pending) >= _ITEMS_AT_ONCE:
                yield builder.take_block()
        yield builder.take_block()


class _ListBuilder:
    """The state of one list while `PromoteRule` builds it, item by item."""

    def __init__(self, rule: PromoteRule, head: Scored) -> None:
        self._rule = rule
        self.tally = rule.cap.tally() if rule.cap else None
        # Each of the next three has an entry for each promotion.
        self._remaining_items = [
            _promoted_items(promotion, head, self.tally) for promotion in rule.promotions
        ]
        self._unexhausted = list(range(len(rule.promotions)))  # its index, while it may have items
        self._counts = [0] * len(rule.promotions)  # how many of its items the list has

        self._length = 0  # counts the next free place too, and the pins right after that place
        self.considered: set[int] = set()  # the items that were added, or that the cap refused
        self.pending: list[tuple[int, float]] = []  # added since the last block, with their scores
        self._count_next_pins()
        self._reserve_place()

    def must_wait(self, item: int) -> bool:
        """Whether the next free place belongs to a promotion that this item is not part of."""
        due = self._next_short_promotion()
        return due is not None and not self._rule.promotions[due].items[item]

    def promote(self, score: float) -> None:
        """Fill the next free place with the best item of the promotion that needs the place.

        The item takes `score`, which is that of the item that it passes, so the scores still fall.
        A promotion that has no item left needs no more places.
        """
        due = self._next_short_promotion()
        assert due is not None
        for item, _ in self._remaining_items[due]:
            if self.add(item, score):
                self._rule.moved[item] = due
                return
        self._unexhausted.remove(due)

    def add(self, item: int, score: float) -> bool:
        """Append the item. False if the list has it already, or the cap has no room for it."""
        if item in self.considered:
            return False
        self.considered.add(item)
        if self.tally and not self.tally.admit(item):
            return False
        self.pending.append((item, score))
        self._count(item)
        self._reserve_place()
        return True

    def take_block(self) -> Scored:
        """The items that were added since the previous block."""
        if not self.pending:
            return NO_ITEMS
        items, scores = zip(*self.pending, strict=True)
        self.pending = []
        return Scored(np.array(items, np.int64), np.array(scores, np.float32))

    def _next_short_promotion(self) -> int | None:
        """The first promotion that falls short unless it gets the next free place."""
        for number in self._unexhausted:
            share = self._rule.promotions[number].share
            if self._counts[number] < math.ceil(share * self._length - _ROUNDING):
                return number
        return None

    def _reserve_place(self) -> None:
        """Extend the length over the next free place, and over the pins right after it.

        That place is the last chance to meet a share before those pins count too.
        """
        self._length += 1
        self._count_next_pins()

    def _count_next_pins(self) -> None:
        while self._length in self._rule.pins:
            self._count(self._rule.pins[self._length])
            self._length += 1

    def _count(self, item: int) -> None:
        for number, promotion in enumerate(self._rule.promotions):
            if promotion.items[item]:
                self._counts[number] += 1


def _promoted_items(promotion: PromotedItems, head: Scored, tally: CapTally | None) -> _ScoredItems:
    """A promotion's items, best first: those in the head, then those of its own search."""
    in_head = head[promotion.items[head.items]]
    yield from _one_by_one(iter([in_head]))
    yield from _one_by_one(_short_blocks(promotion.search(), tally))


def _short_blocks(ranking: Ranking, tally: CapTally | None) -> Ranking:
    return tally.short_blocks(ranking) if tally else ranking


def _one_by_one(ranking: Ranking) -> _ScoredItems:
    """The ranking's items and scores, of which only a few at a time become Python numbers."""
    for block in ranking:
        for start in range(0, len(block), _ITEMS_AT_ONCE):
            end = start + _ITEMS_AT_ONCE
            items = block.items[start:end].tolist()
            scores = block.scores[start:end].tolist()
            yield from zip(items, scores, strict=True)
