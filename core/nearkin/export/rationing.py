"""`--max-per-item`: lists for many users, with a limit on how many of them each item goes to.

An oversubscribed item goes to the users who rank it highest. The others move on down their lists
("wishes"), and whoever reaches the end gets a new list among the items that are left.

If most users would need a second list, the first round is skipped, and users choose in a random
order.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.sorting import rank_in_group
from nearkin.errors import InputError
from nearkin.export.pages import NO_ITEM, Pages
from nearkin.export.wish_spool import WishSpool
from nearkin.files import using_temporary_files
from nearkin.pipeline.pipeline import HEAD
from nearkin.plugin.run import Progress
from nearkin.query.request import Request
from nearkin.query.scored import Scored

# The lists of some users for one request, among some items.
Ask = Callable[[Sequence[str], Request, Mask], Pages]

_FEWEST_FOR_A_TRIAL = 1024  # users; with fewer, the first round is always run
_TRIAL_STEP = 16  # every 16th user takes part in the trial of the first round
_MOST_SHORT = 0.6  # the share of the users whom a first round may leave with short lists
_DEEPER = 4  # how many times longer the next list is, for a user whose wishes ran out again
_AT_ONCE = 1024  # the most users in one request


class _Trade(NamedTuple):
    user: int
    gives_up: int  # an item, or `NO_ITEM`
    takes: int
    score: float


def with_spare_items(request: Request) -> Request:
    """The request for each user's wishes: a longer list, to leave spare items.

    The pipeline retrieves `HEAD` items at once, so that many cost little more than one page does,
    unless the list is diversified.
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
        self._supply = np.full(items, min(most, len(users)))  # how many more lists each can be in
        self._items = np.full((len(users), request.k), NO_ITEM, np.int32)
        self._scores = np.zeros((len(users), request.k), np.float32)
        self._lengths = np.zeros(len(users), np.int64)  # each list's length so far
        # Each list's target length. It falls below k once too few items are known to qualify.
        self._target_lengths = np.full(len(users), request.k)

    def is_first_round_worthwhile(self) -> bool:
        """Whether round one would fill enough lists, by a trial on a sample of users and supply."""
        may_lack_supply = self._target_lengths.sum() > self._supply.sum()  # round one will tell
        if len(self._users) < _FEWEST_FOR_A_TRIAL or may_lack_supply:
            return True
        sample = self._users[::_TRIAL_STEP]
        trial = Rationing(sample, self._request, self._most, len(self._supply), self._ask)
        remainders = np.random.default_rng(0).integers(_TRIAL_STEP, size=len(self._supply))
        trial._supply = (self._supply + remainders) // _TRIAL_STEP  # rounded up or down at random
        request = with_spare_items(self._request)
        parts = (sample[start : start + _AT_ONCE] for start in range(0, len(sample), _AT_ONCE))
        trial._grant_first_wishes(self._ask(part, request, self._supply > 0) for part in parts)
        return bool(np.mean(trial._lengths < trial._target_lengths) <= _MOST_SHORT)

    def share_out(self, wishes: Iterable[Pages] | None, progress: Progress) -> None:
        """Fill all lists. `wishes` are the lists for `with_spare_items`; None skips round one."""
        if wishes is not None:
            self._grant_first_wishes(wishes)
        self._check_supply()
        depth = with_spare_items(self._request).k
        # Few enough users that their new lists do not all compete for the same items.
        at_once = int(np.clip(self._most * depth // (2 * self._request.k), 1, _AT_ONCE))
        # In a random order, so that the last of the ids do not always get the last of the items.
        are_short = self._lengths < self._target_lengths
        short = np.random.default_rng(0).permutation(np.flatnonzero(are_short))
        for start in range(0, len(short), at_once):
            progress("sharing out the items", start, len(short))
            self._ask_again(short[start : start + at_once], depth)

    def lists(self, users: slice) -> Pages:
        items = self._items[users]
        are_held = items != NO_ITEM
        return Pages(self._lengths[users], items[are_held], self._scores[users][are_held])

    @using_temporary_files()
    def _grant_first_wishes(self, wishes: Iterable[Pages]) -> None:
        """Everyone's first wish comes before anyone's second."""
        depth = with_spare_items(self._request).k
        with TemporaryFile() as file:
            spool = WishSpool(file, depth)
            for pages in wishes:
                users = spool.append(pages)
                self._target_lengths[users] = np.minimum(pages.lengths, self._request.k)
            if not self._target_lengths.any():
                return
            everyone = np.arange(len(self._users))
            for items, scores in spool.by_rank():
                self._grant(everyone, items, scores)

    def _check_supply(self) -> None:
        places = int(self._target_lengths.sum())
        if places > self._supply.sum() + self._lengths.sum():
            least = math.ceil(places / len(self._supply))
            raise InputError(
                f"The lists have {places:,} places, and {len(self._supply):,} items at "
                f"--max-per-item {self._most} cannot fill them. Raise it to {least:,} or more, "
                "or lower -k."
            )

    def _grant(self, users: Rows, items: Rows, scores: Floats) -> None:
        """Try to grant one wish of each user. If an item runs out, the higher scores win."""
        are_open = (
            (self._lengths[users] < self._target_lengths[users])
            & (items >= 0)
            & (self._supply[items] > 0)
        )
        wishes = are_open.nonzero()[0]
        wishes = wishes[np.argsort(-scores[wishes], kind="stable")]
        place_in_queue = rank_in_group(items[wishes])
        wishes = wishes[place_in_queue < self._supply[items[wishes]]]
        winners = users[wishes]
        self._items[winners, self._lengths[winners]] = items[wishes]
        self._scores[winners, self._lengths[winners]] = scores[wishes]
        self._lengths[winners] += 1
        np.subtract.at(self._supply, items[wishes], 1)

    def _ask_again(self, users: Rows, depth: int) -> None:
        """Refill short lists. Each is replaced whole, so that a cap or diversity still holds."""
        while len(users):
            self._take_back(users)
            request = replace(self._request, k=depth)
            pages = self._ask([self._users[user] for user in users], request, self._supply > 0)
            items, scores = pages.by_rank(int(pages.lengths.max()))
            for rank in range(len(items)):
                self._grant(users, items[rank], scores[rank])
                if (self._lengths[users] == self._target_lengths[users]).all():
                    return
            are_short = self._lengths[users] < self._target_lengths[users]
            have_more = pages.lengths == depth
            for user in users[are_short & ~have_more].tolist():
                self._complete(user, depth, was_alone=len(users) == 1)
            users = users[self._lengths[users] < self._target_lengths[users]]
            depth *= _DEEPER

    def _complete(self, user: int, depth: int, *, was_alone: bool) -> None:
        """Fill the list of a user who has been offered every item that is left."""
        self._target_lengths[user] = self._unrationed_length(user)
        if self._request.cap is not None and not was_alone:
            # The cap may have hidden items behind others that then went to other users.
            self._ask_again(np.array([user]), depth)
        while self._lengths[user] < self._target_lengths[user]:
            self._trade_for(user)

    def _unrationed_length(self, user: int) -> int:
        """The length of the user's list if no item were rationed."""
        everything = np.ones(len(self._supply), bool)
        return int(self._ask([self._users[user]], self._request, everything).lengths[0])

    def _take_back(self, users: Rows) -> None:
        items = self._items[users].ravel()
        np.add.at(self._supply, items[items >= 0], 1)
        self._items[users] = NO_ITEM
        self._lengths[users] = 0

    def _trade_for(self, user: int) -> None:
        """Find one more item for a user who can take none of those that are left.

        The user gets another user's item, who takes a different one instead, and so on: an
        augmenting path.
        """
        for holder, trades in self._chains_from(user):
            spare = self._takeable(holder, self._supply > 0)
            if len(spare):
                last = _Trade(holder, trades[-1].takes, int(spare.items[0]), spare.scores[0])
                self._supply[last.takes] -= 1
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
        unreached = self._supply == 0
        reached = {user}
        waiting: deque[tuple[int, list[_Trade]]] = deque([(user, [])])
        while waiting and unreached.any():
            taker, trades = waiting.popleft()
            given_up = trades[-1].takes if trades else NO_ITEM
            wanted = self._takeable(taker, unreached)
            unreached[wanted.items] = False
            for item, score in zip(wanted.items.tolist(), wanted.scores.tolist(), strict=True):
                longer = [*trades, _Trade(taker, given_up, item, score)]
                holders = (self._items == item).nonzero()[0].tolist()
                for holder in sorted(set(holders) - reached):
                    reached.add(holder)
                    waiting.append((holder, longer))
                    yield holder, longer

    def _takeable(self, user: int, among: Mask) -> Scored:
        """The items of `among` that the user is eligible for and does not hold, best first."""
        among = among.copy()
        among[self._items[user, : self._lengths[user]]] = False
        request = replace(self._request, k=max(int(among.sum()), 1), diversity=0.0)
        pages = self._ask([self._users[user]], request, among)
        return Scored(pages.items, pages.scores)

    def _exchange(self, trade: _Trade) -> None:
        """Apply a trade, inserting the new item at the position that its score gives it."""
        user = trade.user
        held = Scored(self._items[user], self._scores[user])[: self._lengths[user]]
        held = held[held.items != trade.gives_up]
        place = np.count_nonzero(held.scores >= trade.score)
        self._lengths[user] = len(held) + 1
        self._items[user, : len(held) + 1] = np.insert(held.items, place, trade.takes)
        self._scores[user, : len(held) + 1] = np.insert(held.scores, place, trade.score)
