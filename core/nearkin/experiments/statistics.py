"""Anytime-valid statistics for A/B tests, which hold under peeking and early stopping.

A report may be read at any moment, so a fixed-sample interval would find false winners. The
intervals here are confidence sequences, which hold at all sample sizes at once. An "amount" is one
user's total of a measure, such as their clicks or their spending, and an arm is one side of the
test.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nearkin.arrays import Floats

RISK = 0.05  # the chance that any interval of a report ever misses the truth
FEWEST_USERS = 100  # in an arm; with fewer, a mean is too far from normal
FEWEST_ACTIVE = 10  # users with a nonzero amount; fewer can give no verdict
_CAPPED_SHARE = 0.01  # the share of those users whose amounts, the largest, are capped
_FEWEST_CAPPED = 3  # users
# The scale of the normal mixture, in users. The intervals are at their best from ten to a thousand
# times as many.
_MIXTURE = 500
# The least standard deviation, as a share of the mean, since sums of equal values can differ by
# rounding.
_ROUNDING = 1e-6
_MISMATCH_ODDS = 1000  # against the arms' shares, at which their sizes are flagged
_MISMATCH_PRIOR = 10  # the concentration of the Dirichlet prior, in users

Verdict = Literal["better", "worse", "too early to tell"]
UNDECIDED: Verdict = "too early to tell"


class Sample(NamedTuple):
    """The count, sum and sum of squares of one amount for each user."""

    users: int
    total: float = 0.0
    squares: float = 0.0

    @property
    def mean(self) -> float:
        return self.total / max(self.users, 1)

    @property
    def variance(self) -> float:
        return max(self.squares / self.users - self.mean**2, (_ROUNDING * self.mean) ** 2)


@dataclass(frozen=True)
class Comparison:
    """An arm's lift over the base, where 0.2 is 20% more.

    There is no interval until the base's mean is surely above zero.
    """

    verdict: Verdict = UNDECIDED
    lift: float | None = None
    low: float | None = None
    high: float | None = None


class CappedSums(NamedTuple):
    """The sum of an arm's capped amounts, the sum of their squares, and what the cap cut off."""

    total: float = 0.0
    squares: float = 0.0
    cut_off: float = 0.0


def capped_sums(amounts_by_arm: Mapping[str, ArrayLike]) -> dict[str, CappedSums]:
    """Each arm's sums of its users' amounts, winsorized at a high quantile of all arms."""
    whole = {arm: np.asarray(amounts, float) for arm, amounts in amounts_by_arm.items()}
    cap = _cap(np.concatenate([np.zeros(0), *whole.values()]))
    sums = {}
    for arm, amounts in whole.items():
        capped = amounts.clip(-cap, cap)
        cut_off = float((amounts - capped).sum())
        sums[arm] = CappedSums(float(capped.sum()), float(capped @ capped), cut_off)
    return sums


def _cap(amounts: Floats) -> float:
    """The most that one user counts for, up or down."""
    sizes = np.abs(amounts)
    largest_first = np.sort(sizes[sizes > 0])[::-1]
    if len(largest_first) < FEWEST_ACTIVE:
        return math.inf
    capped_users = max(int(_CAPPED_SHARE * len(largest_first)), _FEWEST_CAPPED)
    return float(largest_first[capped_users])


def compare(arm: Sample, base: Sample, risk: float = RISK) -> Comparison:
    """The arm's lift over the base, with an interval that misses at most `risk` of the time."""
    lift = arm.mean / base.mean - 1 if arm.users and base.mean > 0 else None
    if min(arm.users, base.users) < FEWEST_USERS:
        return Comparison(lift=lift)

    # The squared half-width of each mean's interval. A small arm may not have met a rare event yet,
    # and would seem to have no variance, so each has at least that of both together.
    bound = _squared_bound(arm.users, base.users, risk)
    pooled = Sample(arm.users + base.users, arm.total + base.total, arm.squares + base.squares)
    arm_margin = bound * max(arm.variance, pooled.variance) / arm.users
    base_margin = bound * max(base.variance, pooled.variance) / base.users

    verdict = UNDECIDED
    if (arm.mean - base.mean) ** 2 > arm_margin + base_margin:
        verdict = "better" if arm.mean > base.mean else "worse"
    if lift is None or base.mean**2 <= base_margin:
        return Comparison(verdict, lift)
    low, high = _fieller_interval(arm.mean, arm_margin, base.mean, base_margin)
    return Comparison(verdict, lift, low, high)


def _squared_bound(arm_users: int, base_users: int, risk: float) -> float:
    """The half-width of a normal-mixture confidence sequence, in squared standard errors."""
    evidence = 2 / (1 / arm_users + 1 / base_users) / _MIXTURE
    return (1 + 1 / evidence) * math.log((1 + evidence) / risk**2)


def _fieller_interval(
    arm_mean: float, arm_margin: float, base_mean: float, base_margin: float
) -> tuple[float, float]:
    """The ends of the lift's interval, by Fieller's method for a ratio. The margins are squared."""
    scale = base_mean**2 - base_margin
    middle = arm_mean * base_mean
    half_width = math.sqrt(arm_margin * scale + base_margin * arm_mean**2)
    low = (middle - half_width) / scale - 1
    high = (middle + half_width) / scale - 1
    if arm_mean >= 0:  # an arm can lose no more than all, unless its refunds exceed its sales
        low = max(low, -1.0)
    return low, high


def has_ratio_mismatch(users: Sequence[int], shares: Sequence[float]) -> bool:
    """Test for a sample ratio mismatch: whether the arms' sizes contradict their shares.

    It is true if other shares, from a Dirichlet prior, explain the sizes far better. By Ville's
    inequality, at most one fair experiment in a thousand is ever flagged.
    """
    log_odds = math.lgamma(_MISMATCH_PRIOR) - math.lgamma(_MISMATCH_PRIOR + sum(users))
    for count, share in zip(users, shares, strict=True):
        chance = share / sum(shares)
        prior = _MISMATCH_PRIOR * chance
        log_odds += math.lgamma(prior + count) - math.lgamma(prior) - count * math.log(chance)
    return log_odds > math.log(_MISMATCH_ODDS)
