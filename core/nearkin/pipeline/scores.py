"""Scores given items as the user's own unfiltered list would score them.

It answers `Recommender.score`. With a ranker, an item among the retrieved candidates (the list's
head) gets the ranker's probability. Any other item gets the embedding method's score, squashed to
below those, as in the rest of the list (its tail).
"""

from nearkin.arrays import Floats, Rows
from nearkin.pipeline.preparing import Prepared
from nearkin.retrievers.retriever import Scorer
from nearkin.rules.dislikes import DislikeRule


def scores_of(prepared: Prepared, items: Rows) -> Floats:
    """Each item's score. An item that the list may not hold scores as it would in the tail."""
    query = prepared.query
    pipeline = prepared.pipeline
    assert isinstance(pipeline.first_stage, Scorer)
    scores = pipeline.first_stage.scores(query, items)
    if pipeline.ranker is not None:
        head = pipeline.head(query)
        scores = pipeline.tail_scores(query, head, scores)
        asked, listed = (items[:, None] == head.items).nonzero()
        scores[asked] = head.scores[listed]
    for rule in pipeline.rules:
        if isinstance(rule, DislikeRule):
            scores = rule.lowered(query, items, scores)
    return scores
