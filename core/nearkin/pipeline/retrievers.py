"""Chooses the retrievers that supply a ranker's candidates.

They follow from the ranker's features: a ranker that reads item-to-item tables, say, also gets
candidates from those tables. `pipeline/merge.py` joins what the retrievers find.
"""

import numpy as np

from nearkin.features.feature_set import FeatureSet
from nearkin.features.item_facts import ItemFacts
from nearkin.features.item_item_tables import ItemItemTables
from nearkin.retrievers.fresh import FreshRetriever
from nearkin.retrievers.item_item import ItemItemRetriever
from nearkin.retrievers.live_pairs import LivePairsRetriever
from nearkin.retrievers.popular import PopularRetriever
from nearkin.retrievers.popular_now import PopularNowRetriever
from nearkin.retrievers.repeat import RepeatRetriever
from nearkin.retrievers.retriever import Retriever
from nearkin.retrievers.vector import VectorRetriever
from nearkin.trained.vector_index import VectorIndex


def candidate_retrievers(index: VectorIndex, features: FeatureSet) -> list[Retriever]:
    """The vector, repeat and fresh retrievers, and one for each source that the features read."""
    retrievers: list[Retriever] = [VectorRetriever(index), RepeatRetriever(), FreshRetriever()]
    for feature in features.features.values():
        if isinstance(feature, ItemItemTables):
            retrievers.append(ItemItemRetriever(feature.votes))
        elif isinstance(feature, ItemFacts):
            retrievers.append(
                PopularRetriever(feature.facts[:, 0].copy(), np.arange(len(feature.facts)))
            )
    if features.is_live:
        retrievers += [PopularNowRetriever(), LivePairsRetriever()]
    return retrievers
