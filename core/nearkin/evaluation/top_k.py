"""Summarizes top-k lists: mean metrics, bootstrap intervals, and means by user activity."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.sorting import spans, starts_of
from nearkin.evaluation import metrics
from nearkin.evaluation.lists import Lists

_RESAMPLES = 400  # bootstrap samples of the users


@dataclass(frozen=True)
class Figures:
    """Metrics by name, such as `ndcg@20`.

    All run from 0 to 1 except `popularity`, which is the mean number of users of a listed item.
    """

    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]  # 95%, from resampling the users
    by_activity: dict[str, dict[str, float]]  # by how many items a user has in training


def top_k_figures(lists: Lists, popularity: Floats, ks: Sequence[int], seed: int) -> Figures:
    """The metrics at each cut-off in `ks`. `popularity` is each trained item's number of users."""
    by_k = {k: lists.per_user(k) for k in ks}

    def means(users: Rows | Mask | slice) -> dict[str, float]:
        return {
            f"{name}@{k}": value
            for k, figures in by_k.items()
            for name, value in metrics.means(figures, users).items()
        }

    # The bootstrap draws users with replacement, and takes all the lists of each, since one user's
    # lists are not independent. `lists.whose` is each list's user. The lists of user u are
    # `order[starts[u] : starts[u + 1]]`, and `spans` joins those ranges for the drawn users.
    rng = np.random.default_rng(seed)
    order = np.argsort(lists.whose, kind="stable")
    size = int(lists.whose.max()) + 1
    starts = starts_of(lists.whose, size)
    draws = (rng.integers(size, size=size) for _ in range(_RESAMPLES))
    resampled = [means(order[spans(starts[users], starts[users + 1])]) for users in draws]
    intervals = {name: interval([sample[name] for sample in resampled]) for name in resampled[0]}

    overall = means(slice(None))
    for k in ks:
        overall |= _coverage_and_novelty(lists.items[:, :k], popularity, k)
    groups = {
        name: {"users": int(users.sum()), **means(users)}
        for name, users in _quartiles(lists.activity)
    }
    return Figures(overall, intervals, groups)


def interval(resampled: Sequence[float]) -> tuple[float, float]:
    """The central 95% of a metric's bootstrap values."""
    low, high = np.quantile(resampled, [0.025, 0.975])
    return float(low), float(high)


def _coverage_and_novelty(items: Rows, popularity: Floats, k: int) -> dict[str, float]:
    listed = items[(items >= 0) & (items < len(popularity))]
    return {
        f"coverage@{k}": len(np.unique(listed)) / len(popularity),
        f"popularity@{k}": float(popularity[listed].sum(dtype=np.float64)) / max(len(listed), 1),
    }


def _quartiles(activity: Rows) -> list[tuple[str, Mask]]:
    """Up to four groups of users, each named by its range of activity."""
    group = np.searchsorted(np.quantile(activity, [0.25, 0.5, 0.75]), activity)
    members = [group == number for number in np.unique(group)]
    ranges = [dict.fromkeys((activity[users].min(), activity[users].max())) for users in members]
    return [("-".join(map(str, ends)), users) for ends, users in zip(ranges, members, strict=True)]
