"""`--max-per-item`: lists for many users, with a limit on how many of them each item goes to.

An oversubscribed item goes to the users who rank it highest. The others move on down their lists
("wishes"), and whoever reaches the end gets a new list among the items that are left.

If most users would need a second list, the first round is skipped, and users choose in a random
order.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.sorting import earlier_alike
from nearkin.errors import InputError
from nearkin.export.pages import NO_ITEM, Pages
from nearkin.files import using_temporary_files
from nearkin.pipeline.pipeline import HEAD
from nearkin.plugin.run import Progress
from nearkin.query.request import Request
from nearkin.query.scored import Scored

# The lists of some users for one request, among some items.
Ask = Callable[[Sequence[str], Request, Mask], Pages]

_FEWEST_FOR_A_TRIAL = 1024  # users
_TRIAL_STEP = 16  # one user in so many takes part
_MOST_SHORT = 0.6  # the share of the users whom a first round may leave with short lists
_DEEPER = 4  # times, for users who have again reached the end of their lists
_AT_ONCE = 1024  # users, at most


class _Trade(NamedTuple):
    user: int
    gives_up: int  # an item, or `NO_ITEM`
    takes: int
    score: float


def with_spare_items(request: Request) -> Request:
    """The request for each user's wishes: a longer list, to leave spare items.

    `HEAD` items cost little more than one page does, unless the list is diversified.
    """
    if request.offset:
        raise InputError("--max-per-item makes whole lists, so it takes no --offset.")
    return replace(request, k=max(2 * request.k, 0 if request.diversity else HEAD))


class Rationing:
    """Allocates items to users. It keeps k items a user in memory, and their wishes on disk."""

    def __init__(
        self, users: Sequence[str], request: Request, most: int, items: int, ask: Ask
    ) -> None:
        self._users = users
        self._request = request
        self._most = most
        self._ask = ask
        self._left = np.full(items, min(most, len(users)))  # how many more users each may go to
        self._items = np.full((len(users), request.k), NO_ITEM, np.int32)
        self._scores = np.zeros((len(users), request.k), np.float32)
        self._held = np.zeros(len(users), np.int64)
        # each list's target length; below k once too few items are known to qualify
        self._due = np.full(len(users), request.k)

    def is_first_round_worthwhile(self) -> bool:
        """Whether round one would fill enough lists, by a trial on a sample of users and supply."""
        if len(self._users) < _FEWEST_FOR_A_TRIAL or self._due.sum() > self._left.sum():
            return True
        some = self._users[::_TRIAL_STEP]
        trial = Rationing(some, self._request, self._most, len(self._left), self._ask)
        remainders = np.random.default_rng(0).integers(_TRIAL_STEP, size=len(self._left))
        trial._left = (self._left + remainders) // _TRIAL_STEP
        request = with_spare_items(self._request)
        parts = (some[start : start + _AT_ONCE] for start in range(0, len(some), _AT_ONCE))
        trial._grant_first_wishes(self._ask(part, request, self._left > 0) for part in parts)
        return bool(np.mean(trial._held < trial._due) <= _MOST_SHORT)

    def share_out(self, wishes: Iterable[Pages] | None, progress: Progress) -> None:
        """Fill all lists. `wishes` are the lists for `with_spare_items`; None skips round one."""
        if wishes is not None:
            self._grant_first_wishes(wishes)
        self._check_supply()
        depth = with_spare_items(self._request).k
        at_once = int(np.clip(self._most * depth // (2 * self._request.k), 1, _AT_ONCE))
        # In a random order, so that the last of the ids do not always get the last of the items.
        short = np.random.default_rng(0).permutation(np.flatnonzero(self._held < self._due))
        for start in range(0, len(short), at_once):
            progress("sharing out the items", start, len(short))
            self._ask_again(short[start : start + at_once], depth)

    def lists(self, users: slice) -> Pages:
        items = self._items[users]
        are_held = items != NO_ITEM
        return Pages(self._held[users], items[are_held], self._scores[users][are_held])

    @using_temporary_files()
    def _grant_first_wishes(self, wishes: Iterable[Pages]) -> None:
        """Everyone's first wish comes before anyone's second."""
        depth = with_spare_items(self._request).k
        with TemporaryFile() as file:
            ends = [0]
            for pages in wishes:
                items, scores = pages.by_rank(depth)
                file.write(np.stack([items, scores.view(np.int32)], axis=1).data)
                ends.append(ends[-1] + len(pages.lengths))
                self._due[ends[-2] : ends[-1]] = np.minimum(pages.lengths, self._request.k)
            if not self._due.any():
                return
            file.flush()
            cells = np.memmap(file, np.int32, "r")
            batches = np.split(cells, 2 * depth * np.array(ends[1:-1], np.int64))
            batches = [batch.reshape(depth, 2, -1) for batch in batches]
            everyone = np.arange(len(self._users))
            for rank in range(depth):
                items, scores = np.concatenate([batch[rank] for batch in batches], axis=1)
                self._grant(everyone, items, scores.view(np.float32))

    def _check_supply(self) -> None:
        places = int(self._due.sum())
        if places > self._left.sum() + self._held.sum():
            least = -(-places // len(self._left))
            raise InputError(
                f"The lists have {places:,} places, and {len(self._left):,} items at "
                f"--max-per-item {self._most} cannot fill them. Raise it to {least:,} or more, "
                "or lower -k."
            )

    def _grant(self, users: Rows, items: Rows, scores: Floats) -> None:
        """Try to grant one wish of each user. If an item runs out, the higher scores win."""
        are_open = (self._held[users] < self._due[users]) & (items >= 0) & (self._left[items] > 0)
        wishes = are_open.nonzero()[0]
        wishes = wishes[np.argsort(-scores[wishes], kind="stable")]
        wishes = wishes[earlier_alike(items[wishes]) < self._left[items[wishes]]]
        winners = users[wishes]
        self._items[winners, self._held[winners]] = items[wishes]
        self._scores[winners, self._held[winners]] = scores[wishes]
        self._held[winners] += 1
        np.subtract.at(self._left, items[wishes], 1)

    def _ask_again(self, users: Rows, depth: int) -> None:
        """Refill short lists. Each is replaced whole, so that a cap or diversity still holds."""
        while len(users):
            self._take_back(users)
            request = replace(self._request, k=depth)
            pages = self._ask([self._users[user] for user in users], request, self._left > 0)
            items, scores = pages.by_rank(int(pages.lengths.max()))
            for rank in range(len(items)):
                self._grant(users, items[rank], scores[rank])
                if (self._held[users] == self._due[users]).all():
                    return
            are_short = self._held[users] < self._due[users]
            have_more = pages.lengths == depth
            for user in users[are_short & ~have_more].tolist():
                self._due[user] = self._plain_length(user)
                if self._request.cap is not None and len(users) > 1:
                    self._ask_again(np.array([user]), depth)  # the cap may have hidden some
                while self._held[user] < self._due[user]:
                    self._trade_for(user)
            users = users[self._held[users] < self._due[users]]
            depth *= _DEEPER

    def _plain_length(self, user: int) -> int:
        everything = np.ones(len(self._left), bool)
        return int(self._ask([self._users[user]], self._request, everything).lengths[0])

    def _take_back(self, users: Rows) -> None:
        items = self._items[users].ravel()
        np.add.at(self._left, items[items >= 0], 1)
        self._items[users] = NO_ITEM
        self._held[users] = 0

    def _trade_for(self, user: int) -> None:
        """Find one more item for a user who can take none of those that are left.

        The user gets another user's item, who takes a different one instead, and so on: an
        augmenting path.
        """
        for holder, trades in self._chains_from(user):
            spare = self._lacking(holder, self._left > 0)
            if len(spare):
                last = _Trade(holder, trades[-1].takes, int(spare.items[0]), spare.scores[0])
                self._left[last.takes] -= 1
                for trade in *trades, last:
                    self._exchange(trade)
                return
        raise InputError(
            f"At --max-per-item {self._most}, too few items are left for a full list for the user "
            f"{self._users[user]!r}. Raise it, lower -k, or allow more items."
        )

    def _chains_from(self, user: int) -> Iterator[tuple[int, list[_Trade]]]:
        """Each user who could give up an item instead, and the trades needed. Nearest first."""
        if self._request.cap is not None:  # a trade could break it
            return
        unreached = self._left == 0
        reached = {user}
        waiting: deque[tuple[int, list[_Trade]]] = deque([(user, [])])
        while waiting and unreached.any():
            taker, trades = waiting.popleft()
            given_up = trades[-1].takes if trades else NO_ITEM
            wanted = self._lacking(taker, unreached)
            unreached[wanted.items] = False
            for item, score in zip(wanted.items.tolist(), wanted.scores.tolist(), strict=True):
                longer = [*trades, _Trade(taker, given_up, item, score)]
                holders = (self._items == item).nonzero()[0].tolist()
                for holder in sorted(set(holders) - reached):
                    reached.add(holder)
                    waiting.append((holder, longer))
                    yield holder, longer

    def _lacking(self, user: int, among: Mask) -> Scored:
        """The items of `among` that the user is eligible for and does not hold, best first."""
        among = among.copy()
        among[self._items[user, : self._held[user]]] = False
        request = replace(self._request, k=max(int(among.sum()), 1), diversity=0.0)
        pages = self._ask([self._users[user]], request, among)
        return Scored(pages.items, pages.scores)

    def _exchange(self, trade: _Trade) -> None:
        """Apply a trade, inserting the new item at the position that its score gives it."""
        user = trade.user
        held = Scored(self._items[user], self._scores[user])[: self._held[user]]
        held = held[held.items != trade.gives_up]
        place = np.count_nonzero(held.scores >= trade.score)
        self._held[user] = len(held) + 1
        self._items[user, : len(held) + 1] = np.insert(held.items, place, trade.takes)
        self._scores[user, : len(held) + 1] = np.insert(held.scores, place, trade.score)
