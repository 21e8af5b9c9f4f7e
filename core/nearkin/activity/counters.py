"""The live counters: what is popular right now, and which items are taken near each other.

Each item has counts that decay at several half-lives, and its strongest recent pairs. Training and
serving update them with the same code, so the ranker meets the same features in both.

A *sale* is an event of the goal's type, such as a purchase. Sales are also counted apart.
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

# The bounds of a table's size. A slot holds one item or one user.
_FEWEST_SLOTS = 1 << 12
_MOST_ITEM_SLOTS = 1 << 15
_MOST_USER_SLOTS = 1 << 15
_EVENTS_AT_ONCE = 1 << 13


class Counted(NamedTuple):
    """Which events of a stream the counters took in, and what each user had taken before."""

    mask: Mask  # False for a repeat, a late event, and an event of a user who floods the log
    earlier_items: Rows  # (events, PAIRED): the user's items just before, padded with -1


@dataclass(frozen=True, eq=False)
class Counters(Part):
    """A snapshot: `after` gives the next one, and leaves this one as it is.

    It holds the items and users that were active most lately, up to a fixed number of each.
    `kernels/activity.py` describes their records.

    Methods take items as rows. A new item's row may differ between processes, so they also take
    `item_keys`, which gives for each row a key that is the same in every process.
    """

    kind = "counters"
    items: SlotTable
    users: SlotTable
    totals: NDArray[Any]  # one record of what all items share, such as the clock

    @classmethod
    def empty(cls, items: int, users: int, clock: float, pair_half_life: float = 20_000) -> Self:
        """Counters at zero, with room for so many items and users and for some more."""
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
        """The snapshot after these events, and which of them counted."""
        items = self.items.draft()
        users = self.users.draft()
        totals = self.totals.copy()
        masks = []
        earlier_items = []
        for block in events.blocks(_EVENTS_AT_ONCE):
            # The kernel cannot grow a table. An event may add a record to each, and may change the
            # record of every item that its user is remembered to have.
            count = len(block)
            copied_items = items.most_copies(count * kernels.REMEMBERED)
            items = items.with_room(1 + count + copied_items)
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
        """A copy in which the sales from now on decay at these half-lives."""
        totals = self.totals.copy()
        totals["sale_half_lives"] = half_lives
        return type(self)(self.items, self.users, totals)

    def shrunk(self) -> Self:
        """A copy with the same counts, which frees the spare memory that many events have left."""
        return type(self)(self.items.compacted(), self.users.compacted(), self.totals)

    def as_stored(self, clock: float) -> Self:
        """The counters as a version stores them, without any user. `clock` is its log's end."""
        totals = self.totals.copy()
        totals["clock"] = clock
        totals["witnesses"] = 0  # the users whose events set the clock
        totals["witness_times"] = clock
        return type(self)(self.items.compacted(), self.users, totals).without_users()

    def without_users(self) -> Self:
        """A copy with an empty table of users.

        Every loaded version starts with one, so the layout of a user's record is free to change.
        """
        users = SlotTable.empty(len(self.users.slots), kernels.USER)
        return type(self)(self.items, users, self.totals)

    @property
    def clock(self) -> float:
        """The latest time that several people's events have reached."""
        return float(self.totals["clock"][0])

    @property
    def sales_counted(self) -> float:
        """The sum of the weights of all sales since training."""
        return float(self.totals["sales"][0])

    @cached
    def sales(self) -> tuple[Rows, Rows, Floats]:
        """The items sold since training, their buyer counts, and (half-lives, items) of sales."""
        return kernels.sales_since_training(*self._tables)

    @cached
    def latest_items(self) -> Rows:
        """The distinct items of the last few hundred events that counted, sorted."""
        counted = self.totals["counted"][0]
        items = np.sort(self.totals["latest"][0, :counted].astype(np.int64))
        are_new = items[1:] != items[:-1]  # as `np.unique` does, with less overhead
        return np.concatenate([items[:1], items[1:][are_new]])

    def shares(self, items: Rows, item_keys: Rows) -> Floats:
        """(half-lives, items): each item's share of the recent events, shortest half-life first."""
        return kernels.recent_shares(*self._tables, item_keys, items)

    @cached
    def shares_of_one_event(self) -> Floats:
        """(half-lives,): what one more event would add to its item's shares."""
        return np.asarray(1 / (self.totals["counts"][0] + 1), np.float32)

    def ages(self, items: Rows, item_keys: Rows) -> Floats:
        """(3, items): each item's users, and the events and seconds since its first event."""
        return kernels.item_ages(*self._tables, item_keys, items)

    def context_lifts(self, items: Rows, item_keys: Rows, codes: Rows) -> Floats:
        """(codes, items): each item's share of the events in a context, over its usual share."""
        return kernels.context_lifts(*self._tables, item_keys, items, codes)

    def pairs(self, items: Rows, item_keys: Rows) -> tuple[Rows, Floats]:
        """The items that follow each item, and those taken with it; and the share of each.

        Both arrays are (2, items, pairs), with the followers first.
        """
        return kernels.pair_rows(*self._tables, item_keys, items)

    @property
    def _tables(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        return self.items.slots, self.items.records, self.totals


def _slots_for(count: int, most: int) -> int:
    """A table's size for `count` keys: a power of two, with at least half as much again to grow."""
    wanted = 3 * count // 2
    power_of_two = 1 << wanted.bit_length()
    return min(max(power_of_two, _FEWEST_SLOTS), most)
