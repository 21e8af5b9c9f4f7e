"""The live counters: what is popular right now, and which items are taken near each other.

Each item has counts that decay at several half-lives, and its strongest recent pairs. Training and
serving update them with the same code, so the ranker meets the same features in both.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.activity.slot_table import SlotTable
from nearkin.activity.stream import EventStream
from nearkin.arrays import Floats, Mask, Rows
from nearkin.cached import cached
from nearkin.kernels import activity as kernels
from nearkin.scoring.part import Part

_FEWEST_SLOTS = 1 << 12
_MOST_ITEM_SLOTS = 1 << 15
_MOST_USER_SLOTS = 1 << 15
_EVENTS_AT_ONCE = 1 << 13


class Counted(NamedTuple):
    """What the counters made of some events."""

    mask: Mask  # False for a repeat, a late event, and one of a user who does far too much
    earlier_items: Rows  # (events, any): the user's items just before, or -1


@dataclass(frozen=True, eq=False)
class Counters(Part):
    """A snapshot: `after` gives the next one, and leaves this one as it is.

    It holds the items and users that were active most lately, up to a fixed number of each.
    """

    kind = "counters"
    items: SlotTable
    users: SlotTable
    totals: NDArray[Any]  # one record of what all items share, such as the clock

    @classmethod
    def empty(cls, items: int, users: int, clock: float, pair_half_life: float = 20_000) -> Self:
        """With room for a log of so many items and users, and for it to grow."""
        totals = np.zeros(1, kernels.TOTALS)
        totals["clock"] = clock
        totals["witness_times"] = clock
        totals["pair_half_life"] = pair_half_life
        totals["sale_half_lives"] = np.inf
        return cls(
            SlotTable.empty(_slots_for(items, _MOST_ITEM_SLOTS), kernels.ITEM),
            SlotTable.empty(_slots_for(users, _MOST_USER_SLOTS), kernels.USER),
            totals,
        )

    def after(self, events: EventStream, item_keys: Rows) -> tuple[Self, Counted]:
        """The snapshot after these events, and which of them counted.

        `item_keys` has each item's number, which is the same in every process.
        """
        items = self.items.draft()
        users = self.users.draft()
        totals = self.totals.copy()
        masks = []
        earlier_items = []
        for block in events.blocks(_EVENTS_AT_ONCE):
            count = len(block)
            items = items.with_room(1 + count + items.most_copies(count * kernels.REMEMBERED))
            users = users.with_room(1 + count)
            mask, earlier = kernels.record_events(
                *items,
                *users,
                totals,
                item_keys,
                block.user_keys,
                block.items,
                block.times,
                block.are_sales,
                block.contexts,
            )
            masks.append(mask)
            earlier_items.append(earlier)
        counted = Counted(np.concatenate(masks), np.concatenate(earlier_items))
        return type(self)(items.finished(), users.finished(), totals), counted

    def counting_sales(self, half_lives: Floats) -> Self:
        """With the half-lives at which the sales that follow are to fade."""
        totals = self.totals.copy()
        totals["sale_half_lives"] = half_lives
        return type(self)(self.items, self.users, totals)

    def shrunk(self) -> Self:
        """The same counts, without the room that counting many events has needed."""
        return type(self)(self.items.compacted(), self.users.compacted(), self.totals)

    def compacted(self, clock: float) -> Self:
        """As a version stores it: without its users. `clock` is the end of its log."""
        totals = self.totals.copy()
        totals["clock"] = clock
        totals["witnesses"] = 0
        totals["witness_times"] = clock
        return type(self)(self.items.compacted(), self.users, totals).without_users()

    def without_users(self) -> Self:
        """A version starts so, which keeps the layout of a user's record out of its format."""
        users = SlotTable.empty(len(self.users.slots), kernels.USER)
        return type(self)(self.items, users, self.totals)

    @property
    def clock(self) -> float:
        """The latest time that several people's events have reached."""
        return float(self.totals["clock"][0])

    @property
    def sales_counted(self) -> float:
        return float(self.totals["sales"][0])

    @cached
    def sales(self) -> tuple[Rows, Rows, Floats]:
        """The items sold since training, their buyers, and their (half-lives, items) sales."""
        return kernels.sales_since_training(*self._tables)

    @cached
    def latest_items(self) -> Rows:
        """Those of the last few hundred events that counted, each once."""
        items = np.sort(self.totals["latest"][0, : self.totals["counted"][0]].astype(np.int64))
        return np.concatenate([items[:1], items[1:][items[1:] != items[:-1]]])

    def shares(self, items: Rows, item_keys: Rows) -> Floats:
        """(half-lives, items): each one's share of the recent events, the shortest first."""
        return kernels.recent_shares(*self._tables, item_keys, items)

    @cached
    def shares_of_one_event(self) -> Floats:
        """(half-lives,): what one more event would add to its item's shares."""
        return np.asarray(1 / (self.totals["counts"][0] + 1), np.float32)

    def ages(self, items: Rows, item_keys: Rows) -> Floats:
        """(3, items): each item's users, and the events and seconds since its first event."""
        return kernels.item_ages(*self._tables, item_keys, items)

    def context_lifts(self, items: Rows, item_keys: Rows, codes: Rows) -> Floats:
        """(codes, items): how many times its usual share each has in these contexts."""
        return kernels.context_lifts(*self._tables, item_keys, items, codes)

    def pairs(self, items: Rows, item_keys: Rows) -> tuple[Rows, Floats]:
        """The items that follow each item, and those taken with it; and the share of each.

        Both arrays are (2, items, any), with the followers first.
        """
        return kernels.pair_rows(*self._tables, item_keys, items)

    @property
    def _tables(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        return self.items.slots, self.items.records, self.totals


def _slots_for(count: int, most: int) -> int:
    return int(np.clip(1 << (3 * count // 2).bit_length(), _FEWEST_SLOTS, most))
