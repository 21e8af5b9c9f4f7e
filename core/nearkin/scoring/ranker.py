"""The second stage: candidates from all the signals, and a network that weighs what they say."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.scoring.network import Network
from nearkin.scoring.part import Part, Sizes
from nearkin.scoring.people import People
from nearkin.scoring.pool import Pool
from nearkin.scoring.signal import Signal

FIRST_STAGE, PERSON = "first stage", "person"  # the features that come from no signal
NOMINEES = 150  # of the first stage
_CANDIDATES = 200
_TINY = 1e-20


@dataclass(frozen=True, eq=False)
class Inputs(Part):
    """What a ranker looks at. All of it depends on a history alone, not on the request."""

    kind = "inputs"
    signals: Mapping[str, Signal]
    items: int
    repeats: bool  # whether a person's own items are candidates

    def checked(self, sizes: Sizes) -> Self:
        return replace(self, signals={n: s.checked(sizes) for n, s in self.signals.items()})

    def pool(self, people: People, nominees: Rows, scores: Floats) -> Pool:
        """The candidates, the likeliest first, by a fixed sum of the signals.

        `nominees` are the first stage's best, in order, with their `scores`.
        """
        everyone, histories = np.arange(len(people))[:, None], people.histories
        own = histories.people, histories.items
        votes = np.zeros((len(people), self.items + 1), np.float32)  # the last is for no item
        lead = scores - np.where(nominees < 0, np.inf, scores).min(axis=1, keepdims=True)
        lead[nominees < 0] = 0
        trained = np.where(nominees < self.items, nominees, -1)
        votes[everyone, trained] = 0.2 + lead / (lead[:, :1] + _TINY)
        for signal in (signal for signal in self.signals.values() if signal.pull):
            said = signal.scores(people)
            if not self.repeats:
                said[own] = 0
            said *= signal.pull / np.maximum(said.max(axis=1, keepdims=True), _TINY)
            votes[:, :-1] += said
        if not self.repeats:
            votes[own] = -np.inf
        width = min(_CANDIDATES, self.items)
        items = np.argpartition(votes[:, :-1], -width, axis=1)[:, -width:]
        items = items[everyone, np.argsort(-votes[everyone, items], axis=1, kind="stable")]
        return Pool(people, np.where(votes[everyone, items] > -np.inf, items, -1), self.items)

    def features(self, pool: Pool, first: Floats, tops: dict[str, Floats]) -> dict[str, Floats]:
        """Each is (people, any, items). `first` is the first stage's score of the pool's items.

        A relative signal comes as its square root, and as a share of the best candidate's, which
        the first call leaves in `tops`.
        """
        features = {FIRST_STAGE: first[:, None]}
        features |= {name: signal.features(pool) for name, signal in self.signals.items()}
        for name, values in features.items():
            if name == FIRST_STAGE or self.signals[name].relative:
                if name not in tops:
                    real = pool.items[:, None] >= 0
                    tops[name] = np.abs(values).max(
                        axis=2, keepdims=True, where=real, initial=_TINY
                    )
                shares = np.clip(values / tops[name], -2, 2)
                features[name] = np.hstack([np.copysign(np.sqrt(np.abs(values)), values), shares])
        person = _about(pool.people)[:, :, None]
        return features | {PERSON: person.repeat(pool.items.shape[1], axis=2)}

    def shares(self, person: People, events: Rows, items: Rows, first: Floats) -> Floats:
        """What these events add to each item's votes, given their shares of the first stage."""
        trained, total = items < self.items, _relative(first)
        for signal in (signal for signal in self.signals.values() if signal.pull):
            shares = signal.shares(person, events, items[trained])
            total[:, trained] += signal.pull * shares / max(signal.scores(person).max(), _TINY)
        return total


@dataclass(frozen=True, eq=False)
class Ranker(Part):
    kind = "ranker"
    inputs: Inputs
    network: Network

    def checked(self, sizes: Sizes) -> Self:
        return replace(self, inputs=self.inputs.checked(sizes), network=self.network.checked(sizes))

    def logits(self, pool: Pool, first: Floats, tops: dict[str, Floats]) -> Floats:
        """(people, items); -inf where there is no item."""
        features = np.hstack(list(self.inputs.features(pool, first, tops).values()))
        return np.where(pool.items < 0, -np.inf, self.network(features))


def _relative(shares: Floats) -> Floats:
    """With what speaks for each item adding up to 1."""
    return np.asarray(shares / (np.maximum(shares, 0).sum(axis=0) + _TINY))


def _about(people: People) -> Floats:
    """(people, any): how much is known of each, and how long they have been away."""
    events, recent, size = people.histories, people.recent, len(people)
    lengths = np.maximum(events.lengths, 1)
    steps = np.bincount(events.people, np.diff(events.step, prepend=-1) != 0, size)
    last_step = np.bincount(recent.events.people, recent.steps == 0, size)
    facts = [np.log(lengths), np.log1p(steps), np.log1p(last_step), people.users < 0, people.moved]
    facts.append(events.summed.lengths / lengths)
    if recent.seconds is not None:
        pause = np.bincount(recent.events.people, recent.seconds * (recent.steps == 1), size)
        before = np.maximum(np.bincount(recent.events.people, recent.steps == 1, size), 1)
        facts += [np.log1p(pause / before), np.log1p(people.idle)]
    return np.array(facts, np.float32).T
