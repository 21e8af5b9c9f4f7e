"""Scores for the lists of best sellers and of trending items.

A chart is a score for each item, and a sale is an event of the goal's type, such as a purchase. The
sales that were recorded since training, which the live counters hold, are added to those that the
version was trained on. A chart is made again after each write, so it takes few passes over the
items.
"""

import numpy as np

from nearkin.activity.counters import Counters
from nearkin.arrays import Floats
from nearkin.shelves.sales import BEST_SELLING, LATELY, USUALLY, Sales, trend
from nearkin.trained.model import TrainedModel

# No one visitor puts an item on a chart: it needs a second buyer, or a recent one from training.
_FEWEST_BUYERS = 2
_RECENT_SALE = 0.5  # the least decayed count from training that stands in for a second buyer
_ALL_TIME_WEIGHT = 1e-9  # only to order the items whose sales have all faded


def best_sellers(model: TrainedModel, counters: Counters, size: int) -> Floats:
    """Each of the `size` items' decayed sales. Without times, all sales count alike."""
    popularity = model.graph.popularity
    if model.sales is None:
        chart = np.pad(popularity, (0, size - len(popularity))).astype(np.float32, copy=False)
        items, buyers, _ = counters.sales
        counted = (items >= len(popularity)) & (buyers >= _FEWEST_BUYERS)
        chart[items[counted]] = buyers[counted]
        return chart
    chart = _decayed_sales(model.sales, counters, BEST_SELLING, size)
    chart[: len(popularity)] += _ALL_TIME_WEIGHT * popularity
    return chart


def trending(sales: Sales, counters: Counters, size: int) -> Floats:
    """For each of the `size` items, how much more it sells than it did."""
    lately = _decayed_sales(sales, counters, LATELY, size)
    usually = _decayed_sales(sales, counters, USUALLY, size)
    return trend(lately, usually)


def _decayed_sales(trained: Sales, counters: Counters, rate: int, size: int) -> Floats:
    """At one half-life: each item's trained count, decayed by the sales since, plus those sales."""
    decays = np.exp2(-counters.sales_counted / trained.half_lives)
    items, buyers, sales = counters.sales
    were_trained = items < trained.counts.shape[1]
    recent_sales = were_trained * trained.counts[LATELY].take(items, mode="clip") * decays[LATELY]
    counted = (buyers >= _FEWEST_BUYERS) | (recent_sales >= _RECENT_SALE)

    counts = np.zeros(size, np.float32)
    np.multiply(trained.counts[rate], decays[rate], out=counts[: trained.counts.shape[1]])
    counts[items[counted]] += sales[rate, counted]
    return counts
