"""Anytime-valid statistics for A/B tests, which hold under peeking and early stopping."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nearkin.arrays import Floats

RISK = 0.05  # that any interval of a report ever misses the truth
FEWEST_USERS = 100  # in an arm; with fewer, a mean is too far from normal
FEWEST_ACTIVE = 10  # users with an amount; fewer can give no verdict, whatever their amounts
_CAPPED_SHARE = 0.01  # of the users with an amount
_FEWEST_CAPPED = 3
_MIXTURE = 500  # users; the intervals are at their best from ten to a thousand times as many
_ROUNDING = 1e-6  # of a mean; sums of equal values can differ by less
_MISFIT_ODDS = 1000
_MISFIT_PRIOR = 10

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
    total: float
    squares: float
    cut_off: float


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
    """A normal-mixture confidence sequence, turned into one for the ratio by Fieller's method."""
    lift = arm.mean / base.mean - 1 if arm.users and base.mean > 0 else None
    if min(arm.users, base.users) < FEWEST_USERS:
        return Comparison(lift=lift)
    evidence = 2 / (1 / arm.users + 1 / base.users) / _MIXTURE
    bound = (1 + 1 / evidence) * math.log((1 + evidence) / risk**2)  # in squared standard errors
    # A small arm may not have met a rare event yet, and would seem to have no variance.
    pooled = Sample(arm.users + base.users, arm.total + base.total, arm.squares + base.squares)
    own = bound * max(arm.variance, pooled.variance) / arm.users
    theirs = bound * max(base.variance, pooled.variance) / base.users
    verdict = UNDECIDED
    if (arm.mean - base.mean) ** 2 > own + theirs:
        verdict = "better" if arm.mean > base.mean else "worse"
    scale = base.mean**2 - theirs
    if lift is None or scale <= 0:
        return Comparison(verdict, lift)
    middle = arm.mean * base.mean
    half = math.sqrt(own * scale + theirs * arm.mean**2)
    low = (middle - half) / scale - 1
    high = (middle + half) / scale - 1
    if arm.mean >= 0:  # an arm can lose no more than all, unless its refunds exceed its sales
        low = max(low, -1.0)
    return Comparison(verdict, lift, low, high)


def misfit(users: Sequence[int], shares: Sequence[float]) -> bool:
    """Test for a sample ratio mismatch: whether the arms' sizes contradict their shares.

    It is true if other shares, from a Dirichlet prior, explain the sizes far better. By Ville's
    inequality, at most one fair experiment in a thousand is ever flagged.
    """
    odds = math.lgamma(_MISFIT_PRIOR) - math.lgamma(_MISFIT_PRIOR + sum(users))
    for count, share in zip(users, shares, strict=True):
        chance = share / sum(shares)
        prior = _MISFIT_PRIOR * chance
        odds += math.lgamma(prior + count) - math.lgamma(prior) - count * math.log(chance)
    return odds > math.log(_MISFIT_ODDS)
