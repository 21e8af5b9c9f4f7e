"""Keys for the items that came after training, from the queries of their first users."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.data.sorting import earlier_alike
from nearkin.data.updates import EventBlock, mapped
from nearkin.ranking.recorded import Recorded
from nearkin.ranking.servable import Servable

_FIRST_USERS = 32  # they stand for all of an item's users, so a further event costs the same
_ITEMS_AT_ONCE = 128
# `item` counts from the first new one, `user` is a hash, and `row` the user's trained row or -1.
_PAIR = np.dtype([("item", np.int32), ("row", np.int32), ("user", np.int64), ("entry", np.int64)])


@dataclass(frozen=True, eq=False)
class NewItems:
    users: Rows  # how many each has
    firsts: NDArray[np.void]  # of `_PAIR`
    keys: Floats  # (any, dim + 1), each with its bias; the first is for the items without users
    slots: Rows  # each item's row in `keys`

    @classmethod
    def none(cls, servable: Servable) -> Self:
        sums = np.zeros((1, servable.score.match.keys.shape[1]))
        unused = servable.item_fold_in(sums, np.zeros(1))
        unsold = np.zeros(len(servable.graph.unsold) if servable.texts else 0, int)
        return cls(unsold, np.empty(0, _PAIR), unused, unsold)

    def after(self, events: tuple[EventBlock, ...], before: Recorded | None, now: Recorded) -> Self:
        """With the events that `now` has and `before` had not."""
        if not (size := len(now.items) - len(now.items.trained)):
            return self
        pairs = _distinct(np.concatenate([self.firsts[:0], *(_pairs(b, now) for b in events)]))
        if not len(pairs) and not len(self.firsts) and size == len(self.users):
            return self
        if before is not None:
            pairs = _unseen(pairs, before)
        grown = (0, size - len(self.users))
        users = np.pad(self.users, grown)
        early = users[pairs["item"]] + earlier_alike(pairs["item"]) < _FIRST_USERS
        firsts = np.concatenate([self.firsts, pairs[early]])
        # Of a user who was not trained on, the query moves with each event.
        active = np.concatenate([pairs["user"], *(block.users for block in events)])
        untrained = self.firsts[self.firsts["row"] < 0]
        stale = np.union1d(pairs["item"], untrained["item"][np.isin(untrained["user"], active)])
        users += np.bincount(pairs["item"], minlength=size)
        placed = replace(self, users=users, firsts=firsts, slots=np.pad(self.slots, grown))
        return placed._refitted(stale, now) if len(stale) else placed

    def _refitted(self, stale: Rows, recorded: Recorded) -> Self:
        slots, unplaced = self.slots.copy(), stale[self.slots[stale] == 0]
        slots[unplaced] = len(self.keys) + np.arange(len(unplaced))
        keys = np.pad(self.keys, ((0, len(unplaced)), (0, 0)))
        firsts = self.firsts[np.isin(self.firsts["item"], stale)]
        firsts = firsts[np.argsort(firsts["item"], kind="stable")]
        for items in np.array_split(stale, -(-len(stale) // _ITEMS_AT_ONCE)):
            starts = np.searchsorted(firsts["item"], np.append(items, items[-1] + 1))
            queries, known = _queries(firsts[starts[0] : starts[-1]], recorded)
            stands_for = known * (self.users[items] / np.diff(starts)).repeat(np.diff(starts))
            links = sparse.csr_array((stands_for, np.arange(len(known)), starts - starts[0]))
            keys[slots[items]] = _keys(recorded.servable, links @ queries, links.sum(axis=1))
        return replace(self, keys=keys, slots=slots)


def _keys(servable: Servable, sums: Floats, users: Floats) -> Floats:
    """Text makes a new item an average one, and its first few users must not make it a rare one."""
    keys = servable.item_fold_in(sums, users)
    if servable.text_keys is not None and servable.text_keys.steady:
        some = keys[users > 0]
        lengths = np.linalg.norm(some[:, :-1], axis=1, keepdims=True) + np.float32(1e-20)
        some[:, :-1] *= np.maximum(1, servable.key_lengths.mean() / lengths)
        some[:, -1] = np.maximum(some[:, -1], servable.text_keys.offset[-1])
        keys[users > 0] = some
    return keys


def _pairs(block: EventBlock, recorded: Recorded) -> NDArray[np.void]:
    items = mapped(block.table["item"], recorded.items.row) - len(recorded.items.trained)
    counts = (items >= 0) & (recorded.weights(block.table) > 0)
    events, pairs = block.table.filter(counts), np.empty(np.count_nonzero(counts), _PAIR)
    pairs["item"], pairs["row"] = items[counts], mapped(events["user"], recorded.user_row)
    pairs["user"], pairs["entry"] = block.users[counts], events["entry"]
    return pairs


def _distinct(pairs: NDArray[np.void]) -> NDArray[np.void]:
    """The first event of each pair, in the order of the log."""
    pairs = pairs[np.argsort(pairs["entry"])]
    return pairs[np.sort(np.unique(pairs["user"] + pairs["item"], return_index=True)[1])]


def _unseen(pairs: NDArray[np.void], before: Recorded) -> NDArray[np.void]:
    users = np.unique(pairs["user"])
    if (earlier := before.histories(users)) is None:
        return pairs
    seen = users[earlier.people] + earlier.items - len(before.items.trained)
    return pairs[~np.isin(pairs["user"] + pairs["item"], seen)]


def _queries(pairs: NDArray[np.void], recorded: Recorded) -> tuple[Floats, Floats]:
    """The query of each pair's user, and 1 where they have one."""
    match, known = recorded.servable.score.match, pairs["row"] >= 0
    queries = recorded.servable.queries(pairs["row"])
    if (histories := recorded.histories(pairs["user"][~known])) is not None:
        histories = histories.where(histories.items < len(match.keys))
        queries[~known] = match.encode(histories)
        known[~known] = histories.lengths > 0
    return queries, known.astype(np.float32)
