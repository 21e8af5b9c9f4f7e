"""Names each row of a ranker's input matrix after the feature, or the table, that it comes from.

A feature fills several rows. Measuring its importance in training, and its effect in a trace of a
request, both need to know which rows those are.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nearkin.features.feature_set import FeatureSet
from nearkin.features.item_item_tables import ItemItemTables


def row_names(features: FeatureSet, blocks: Sequence[tuple[str, int]]) -> NDArray[np.str_]:
    """A feature's name for each of its rows, but each item-to-item table has its own."""
    names: list[str] = []
    for name, count in blocks:
        feature = features.features[name]
        parts = feature.names if isinstance(feature, ItemItemTables) else (name,)
        names += [part for part in parts for _ in range(count // len(parts))]
    return np.array(names)
