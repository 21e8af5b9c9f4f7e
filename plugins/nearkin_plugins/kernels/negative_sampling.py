"""Skip-gram with negative sampling (Mikolov et al., 2013), over random walks or sampled edges.

The expected gradient is word2vec's, but steps are shaped for SIMD: each scores four nodes against
four contexts and four negatives at once. Where word2vec draws a random window and a number of
negatives, each pair here gets the matching weight.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nearkin import Floats, Mask, Rows
from nearkin_plugins.kernels.compiling import kernel
from nearkin_plugins.kernels.sampling import Choices, Dice, draw
from nearkin_plugins.kernels.simd import LANES, SOURCES, logistic_step, new_step, prefetch

# A step scores `SOURCES` nodes against `LANES` context vectors, one in each SIMD lane.
_TRUE = SOURCES  # lanes that hold true contexts
_FALSE = LANES - _TRUE  # lanes that hold negatives ("noise")
_RECENT = 32  # noise nodes kept, so that each serves several steps while it is in the cache


class Noise(NamedTuple):
    """The distribution that negatives are drawn from, and their number for each true context."""

    nodes: Choices
    negatives: int
    log_chances: Floats  # (nodes,) added to `input · output`, it ranks by P(context | node)

    @classmethod
    def of(cls, counts: Floats, negatives: int) -> "Noise":
        odds = counts.astype(np.float64) ** 0.75  # word2vec's power
        log_chances = np.log(np.maximum(odds, odds[odds > 0].min()) / odds.sum())
        return cls(Choices.among(odds), negatives, log_chances)


class Plan(NamedTuple):
    """The precomputed SIMD steps that learn from any sequence of nodes of a given length."""

    places: Rows  # (steps, SOURCES + _TRUE) where in the sequence the nodes and contexts are
    first_use: Mask  # the same shape: true at a place's first use, when it is worth prefetching
    weights: Floats  # (steps, SOURCES, LANES)

    @classmethod
    def of(cls, centres: Rows, contexts: Rows, true: Floats, false: Floats) -> "Plan":
        """Build a plan from the positions of each step's centres and contexts.

        `true` is the weight of each centre with each context. `false` is each centre's total weight
        against the step's negatives.
        """
        places = np.hstack([centres, contexts])
        first_use = np.zeros(places.shape, bool)
        first_use.flat[np.unique(np.hstack([centres, ~contexts]), return_index=True)[1]] = True
        weights = np.dstack([true, np.repeat(false[:, :, None] / _FALSE, _FALSE, axis=2)])
        return cls(places, first_use, weights.astype(np.float32))


@lru_cache(maxsize=256)
def window_plan(length: int, window: int, negatives: int) -> Plan:
    """The skip-gram plan for walks of `length` nodes.

    A pair's weight is the probability that a window of random radius, up to `window`, holds it.
    """
    blocks = []
    for block in range(0, length, SOURCES):
        first = max(block - window, 0)
        end = min(block + SOURCES + window, length)
        steps = -((first - end) // _TRUE)
        centres = np.tile(block + np.arange(SOURCES), (steps, 1))
        # Each step gets near and far contexts, so that its noise balances them.
        contexts = first + np.arange(steps * _TRUE).reshape(_TRUE, steps).T
        centre = centres[:, :, None]
        context = contexts[:, None, :]
        true = np.maximum(window + 1 - abs(centre - context), 0) / window
        true[(centre == context) | (np.maximum(centre, context) >= length)] = 0
        false = np.tile(negatives * true.sum(axis=2).mean(axis=0), (steps, 1))
        blocks.append((centres.clip(max=length - 1), contexts.clip(max=length - 1), true, false))
    return Plan.of(*(np.concatenate(part) for part in zip(*blocks, strict=True)))


def learn_walks(
    inputs: Floats, outputs: Floats, noise: Noise, walks: Rows, window: int, rate: float, dice: Dice
) -> None:
    """Skip-gram: each node predicts those near it in the walk."""
    lengths = np.count_nonzero(walks >= 0, axis=1)
    for length in np.unique(lengths[lengths > 1]).tolist():
        plan = window_plan(length, window, noise.negatives)
        _learn(inputs, outputs, noise, walks[lengths == length], plan, rate, dice)


def learn_edges(
    inputs: Floats, outputs: Floats, noise: Noise, tails: Rows, heads: Rows, rate: float, dice: Dice
) -> None:
    """LINE: each edge's tail predicts its head. Edges come in whole groups of `SOURCES`."""
    groups = np.hstack([tails.reshape(-1, SOURCES), heads.reshape(-1, SOURCES)])
    centres = np.arange(SOURCES)[None]
    false = np.full((1, SOURCES), float(noise.negatives))
    plan = Plan.of(centres, centres + SOURCES, np.eye(SOURCES)[None], false)
    _learn(inputs, outputs, noise, groups, plan, rate, dice)


@kernel
def _learn(
    inputs: Floats,
    outputs: Floats,
    noise: Noise,
    sequences: Rows,
    plan: Plan,
    rate: float,
    dice: Dice,
) -> None:
    """Run the plan's steps on each row of `sequences`, prefetching the next step's vectors."""
    sources, targets, labels, rates = new_step()
    labels[:_TRUE] = 1
    recent = np.zeros(_RECENT, np.int32)
    for slot in range(_RECENT):
        recent[slot] = draw(noise.nodes, 0, dice)
    places, first_use, weights = plan
    row = step = 0
    for clock in range(len(sequences) * len(places)):
        next_row = row
        next_step = step + 1
        if next_step == len(places):
            next_row = min(row + 1, len(sequences) - 1)
            next_step = 0
        for i in range(SOURCES):
            sources[i] = sequences[row, places[step, i]]
            targets[i] = sequences[row, places[step, SOURCES + i]]
            targets[_TRUE + i] = recent[(clock + i * (_RECENT // _FALSE)) % _RECENT]
            for lane in range(LANES):
                rates[i, lane] = np.float32(rate) * weights[step, i, lane]
            if first_use[next_step, i]:
                prefetch(inputs, sequences[next_row, places[next_step, i]])
            if first_use[next_step, SOURCES + i]:
                prefetch(outputs, sequences[next_row, places[next_step, SOURCES + i]])
        fresh = recent[(clock + 2) % _RECENT] = draw(noise.nodes, 0, dice)
        prefetch(outputs, fresh)
        logistic_step(inputs, outputs, sources, targets, labels, rates)
        row = next_row
        step = next_step
