"""A ranker feature: how similar a candidate's text is to the texts of the user's history.

Similarity is the cosine of two items' sparse vectors of terms. A "view" is one weighting of the
user's latest events, such as all alike or only the last.
"""

from dataclasses import dataclass

from nearkin.arrays import Floats
from nearkin.features.feature import Feature
from nearkin.kernels.texts import power_means, text_cosines
from nearkin.query.candidate_set import CandidateSet


@dataclass(frozen=True, eq=False)
class TextSimilarity(Feature):
    """Under each view of a history: the mean cosine, and two power means that stress the best."""

    kind = "wording"
    knows_new_items = True

    def compute(self, candidates: CandidateSet) -> Floats:
        texts = candidates.query.space.texts
        assert texts is not None
        recent = candidates.query.user.recent
        entries = texts.entries(candidates.with_history)
        cosines = text_cosines(*entries, len(recent.items), texts.width)
        return power_means(cosines, recent.views)
