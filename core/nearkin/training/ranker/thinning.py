"""Skips most of the held-out steps that a ranker is unlikely to learn from.

A step is one user's events at one moment, such as a click. It teaches the ranker only if its item
is among the retrieved candidates (a "hit"), and finding those is most of a training's work. In many
logs an item is rarely a candidate unless an item-to-item table links it to the user's history. So
only a sample of the other steps is replayed, and each of them weighs more: importance sampling.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.csr import Csr
from nearkin.data.histories import Histories
from nearkin.evaluation.replay import Replay

_FEWEST_STEPS = 5000  # fewer are all replayed
_RECENT_EVENTS = 64  # of a user's trained events, and of their held-out ones, checked for links
_LEAST_SHARE = 1 / 3  # of the unlinked steps, that is kept
_CAUTION = 2  # times the share that would give the least variance for the work


class WeightedSteps(NamedTuple):
    steps: Replay
    weights: Floats  # how many steps each stands for


class LinkCheck(NamedTuple):
    """Tells the steps whose item is in the user's history, or linked to it by `table`."""

    table: Csr
    trained: Histories  # of every trained user

    def __call__(self, steps: Replay) -> Mask:
        """A step of several items, or of a new one, counts as linked."""
        size = self.table.shape[0]
        later = steps.later
        answers = later.items[steps.starts]
        are_linked = (steps.ends - steps.starts > 1) | (answers >= size)

        arrays = self.table.data, self.table.indices.astype(np.int32), self.table.indptr
        table = sparse.csr_array(arrays, self.table.shape)
        trained = self.trained.take(steps.users[steps.whose])
        held_out = later.between(later.starts[steps.whose], steps.asked)
        for history in trained.latest(_RECENT_EVENTS), held_out.latest(_RECENT_EVENTS):
            is_open = ~are_linked[history.people] & (history.items < size)
            if is_open.any():
                cases = history.people[is_open]
                items = history.items[is_open]
                links = (items == answers[cases]) | (table[items, answers[cases]] > 0)
                are_linked[cases[links]] = True
        return np.asarray(are_linked)


def thinned(
    steps: Replay,
    pilot: Replay,
    pilot_hits: Rows,
    is_linked: LinkCheck | None,
    rng: np.random.Generator,
) -> WeightedSteps:
    """The steps to replay, with their weights.

    `pilot` are steps that were replayed already, and `pilot_hits` the places of those with a hit.
    They show how often linked and unlinked steps have one.
    """
    weights = np.ones(len(steps), np.float32)
    if is_linked is None or len(steps) < _FEWEST_STEPS:
        return WeightedSteps(steps, weights)
    share = _share_to_keep(is_linked(pilot), np.isin(np.arange(len(pilot)), pilot_hits))
    if share == 1:
        return WeightedSteps(steps, weights)

    are_linked = is_linked(steps)
    weights[~are_linked] = 1 / share
    kept = are_linked | (rng.random(len(steps)) < share)
    return WeightedSteps(steps.take(kept), weights[kept])


def _share_to_keep(are_linked: Mask, are_hits: Mask) -> float:
    """The rarer hits are among the unlinked steps, the fewer of those are kept."""

    def hit_rate(among: Mask) -> float:
        return float((are_hits[among].sum() + 1) / (among.sum() + 2))

    best = np.sqrt(hit_rate(~are_linked) / hit_rate(are_linked))
    return float(np.clip(_CAUTION * best, _LEAST_SHARE, 1))
