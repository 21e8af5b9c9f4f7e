"""Scores for the lists of best sellers and of trending items.

They add the live counters' sales to those that the version was trained on.
"""

import numpy as np

from nearkin.activity.counters import Counters
from nearkin.arrays import Floats
from nearkin.shelves.sales import LATELY, Sales, trend
from nearkin.trained.model import TrainedModel

# No one visitor puts an item on a chart: it needs a second buyer, or a recent one from training.
_FEWEST_BUYERS = 2
_RECENT_SALE = 0.5  # the least decayed count from training that stands in for a second buyer
_ALL_TIME_WEIGHT = 1e-9  # only to order the items whose sales have all faded


def best_sellers(model: TrainedModel, counters: Counters, size: int) -> Floats:
    """Each of the `size` items' decayed sales. Without times, all sales count alike."""
    popularity = np.zeros(size, np.float32)
    popularity[: len(model.graph.items)] = model.graph.popularity
    if model.sales is None:
        items, buyers, _ = counters.sales
        counted = (items >= len(model.graph.items)) & (buyers >= _FEWEST_BUYERS)
        popularity[items[counted]] = buyers[counted]
        return popularity
    lately = _decayed_sales(model.sales, counters, size)[0]
    return np.asarray(lately + _ALL_TIME_WEIGHT * popularity)


def trending(sales: Sales, counters: Counters, size: int) -> Floats:
    """For each of the `size` items, how much more it sells than it did."""
    return trend(_decayed_sales(sales, counters, size))


def _decayed_sales(trained: Sales, counters: Counters, size: int) -> Floats:
    """(half-lives, items): the trained counts, decayed by the sales since, plus those sales."""
    counts = np.zeros((len(trained.half_lives), size), np.float32)
    decay = np.exp2(-counters.sales_counted / trained.half_lives)
    counts[:, : trained.counts.shape[1]] = trained.counts * decay[:, None]
    items, buyers, sales = counters.sales
    counted = (buyers >= _FEWEST_BUYERS) | (counts[LATELY, items] >= _RECENT_SALE)
    counts[:, items[counted]] += sales[:, counted]
    return counts
