"""Puts the items that a placement pins at their fixed positions in the list.

A placement is the stored settings of one place on a page. `pipeline/placement_pins.py` decides
which of its pins apply to a request.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin.query.query import Query
from nearkin.query.scored import Ranking, Scored
from nearkin.rules.rule import Rule


class _Pinned(NamedTuple):
    place: int
    item: int


@dataclass(frozen=True)
class PinRule(Rule):
    """Inserts the pinned items, which the incoming list must not hold already.

    If the list ends before a pin's position, the pin follows its end. A pinned item takes the score
    of its neighbour, so the scores still fall.
    """

    pins: Mapping[int, int]  # the item at each place, from 0

    def apply(self, query: Query, ranking: Ranking) -> Ranking:
        waiting = sorted(_Pinned(place, item) for place, item in self.pins.items())
        listed = 0
        score = np.float32(0)
        for block in ranking:
            if len(block):
                block = _with_pins(block, listed, waiting)
                listed += len(block)
                score = block.scores[-1]
                yield block
        left = np.array([item for _, item in waiting], np.int64)
        yield Scored(left, np.full(len(left), score, np.float32))


def _with_pins(block: Scored, listed: int, waiting: list[_Pinned]) -> Scored:
    """Insert the pins that fall within this block, and remove them from `waiting`.

    `listed` is the number of items before the block.
    """
    if not waiting or waiting[0].place >= listed + len(block):
        return block
    items = block.items.tolist()
    scores = block.scores.tolist()
    while waiting and waiting[0].place < listed + len(items):
        place, item = waiting.pop(0)
        items.insert(place - listed, item)
        scores.insert(place - listed, scores[place - listed])
    return Scored(np.array(items, np.int64), np.array(scores, np.float32))
