"""The second stage: candidates from all the signals, and a network that weighs what they say."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.scoring.clue import Clue
from nearkin.scoring.links import Links
from nearkin.scoring.network import Network
from nearkin.scoring.part import Part, Sizes
from nearkin.scoring.people import People
from nearkin.scoring.pool import CANDIDATES, Pool, Votes

FIRST_STAGE, FACTS = "first stage", "facts"  # the features that come from no signal
_TINY = np.float32(1e-20)
_LINKS_PULL = 3.0
_NO_VOTES = Votes(np.empty(0, int), np.empty(0, int), np.empty(0, np.float32))


@dataclass(frozen=True, eq=False)
class Inputs(Part):
    """What a ranker looks at. All of it depends on a history alone, not on the request."""

    kind = "inputs"
    links: Links
    clues: Mapping[str, Clue]
    repeats: bool  # whether a person's own items are candidates
    searches: bool = True  # whether the index nominates too

    def checked(self, sizes: Sizes) -> Self:
        return self

    def candidates(self, people: People, found: Votes | None) -> Rows:
        """(people, any) trained items or -1, the likeliest first, by a fixed sum of votes."""
        count, size = len(people), self.links.votes.shape[0]
        linked, totals = self.links.nominate(people), np.zeros(count * size, np.float32)
        own = people.histories.people * np.int64(size) + people.histories.items
        barred = own[: 0 if self.repeats else None]
        np.add.at(totals, cells := linked.people * np.int64(size) + linked.items, linked.values)
        totals[barred], best = 0, np.full(count, _TINY)
        np.maximum.at(best, linked.people, totals.take(cells))
        others = filter(None, [found, *(clue.nominate(people) for clue in self.clues.values())])
        whose, items, values = map(np.concatenate, zip(*others, _NO_VOTES, strict=True))
        np.add.at(totals, whose * np.int64(size) + items, values * (best / _LINKS_PULL)[whose])
        totals[barred] = 0
        leading = np.full((count, min(CANDIDATES, size)), -1)
        for row, sums in zip(leading, totals.reshape(count, size), strict=True):
            # A positive float sorts as its bits do, so one key holds the votes and the item.
            items = (sums > 0).nonzero()[0]
            keys = sums.take(items).view(np.int32).astype(np.int64) << 32 | items
            keys.sort()
            row[: len(keys)] = keys[: -len(row) - 1 : -1] & 0xFFFFFFFF
        return leading

    def features(
        self, pool: Pool, first: Floats, tops: Floats | None = None
    ) -> tuple[Floats, Floats, list[str]]:
        """(people, features, items), the `tops` for a later call, and whose each feature is.

        `first` is the first stage's score of the pool's items. A relative signal comes as its
        square root, and as a share of the best candidate's, which is its top.
        """
        relative = {FIRST_STAGE: first[:, None], **self.links.features(pool)}
        plain = {FACTS: _facts(pool)}
        for name, clue in self.clues.items():
            (relative if clue.relative else plain)[name] = clue.features(pool)
        values = np.concatenate(list(relative.values()), axis=1, dtype=np.float32)
        sizes = np.abs(values)
        if tops is None:
            tops = (sizes * (pool.items >= 0)[:, None]).max(axis=2, keepdims=True) + _TINY
        roots, shares = np.copysign(np.sqrt(sizes), values), np.clip(values / tops, -2, 2)
        groups = *relative.items(), *relative.items(), *plain.items()
        names = [name for name, group in groups for _ in range(group.shape[1])]
        return (
            np.concatenate([roots, shares, *plain.values()], axis=1, dtype=np.float32),
            tops,
            names,
        )

    def shares(self, person: People, events: Rows, items: Rows, first: Floats) -> Floats:
        """What these events add to each item's votes, given their shares of the first stage."""
        total = first / (np.maximum(first, 0).sum(axis=0) + _TINY)
        trained = items < self.links.votes.shape[0]
        linked = self.links.shares(person, events, items[trained])
        total[:, trained] += _LINKS_PULL * linked / (linked.sum(axis=0).max(initial=0) + _TINY)
        if self.repeats:
            total += 2 * _LINKS_PULL * (person.histories.summed.items[events, None] == items)
        return np.asarray(total)


@dataclass(frozen=True, eq=False)
class Ranker(Part):
    kind = "ranker"
    inputs: Inputs
    network: Network
    among_new: Network | None = None  # shares out the chance that `network` gives the new items

    def checked(self, sizes: Sizes) -> Self:
        return self


def _facts(pool: Pool) -> Floats:
    """Whether an item is new; how much is known of each person, and how long they were away."""
    people, (size, width) = pool.people, pool.items.shape
    events, recent = people.histories, people.recent
    lengths = np.maximum(events.lengths, 1)
    last_step = np.bincount(recent.events.people, recent.steps == 0, size)
    steps = np.append(people.ago.steps, 0)[events.starts[:-1]]
    facts = [np.log(lengths), np.log1p(steps), np.log1p(last_step), people.users < 0, people.moved]
    facts.append(events.summed.lengths / lengths)
    if recent.seconds is not None:
        pause = np.bincount(recent.events.people, recent.seconds * (recent.steps == 1), size)
        before = np.maximum(np.bincount(recent.events.people, recent.steps == 1, size), 1)
        facts += [np.log1p(pause / before), np.log1p(people.idle)]
    spread = np.empty((size, len(facts) + 1, width), np.float32)
    spread[:, 0], spread[:, 1:] = pool.items >= pool.size, np.array(facts).T[:, :, None]
    return spread
