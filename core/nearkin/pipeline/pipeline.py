"""The stages of a list, in their order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.pipeline.merge import merged_candidates, scale_references
from nearkin.query.candidate_set import CandidateSet
from nearkin.query.query import Query
from nearkin.query.scored import NO_ITEMS, Ranking, RankingReader, Scored
from nearkin.ranking.ranker import Ranker
from nearkin.retrievers.retriever import Retriever
from nearkin.rules.rule import Rule

HEAD = 100  # items, where there is no ranker
TAIL = 1000, 1 << 40  # items in each further block


@dataclass(frozen=True)
class Pipeline:
    """A list has a head and a tail. Neither depends on the page that is asked for.

    With a ranker, the head is the `retrievers`' candidates in the ranker's order. Without one, it
    is the first stage's best. The tail follows in the first stage's order, if a page gets so far.
    """

    first_stage: Retriever
    retrievers: Sequence[Retriever] = ()
    ranker: Ranker | None = None
    rules: Sequence[Rule] = ()
    head_size: int = HEAD

    def page(self, query: Query, offset: int, k: int) -> Scored:
        return RankingReader(self.ranking(query)).take(offset + k)[offset:]

    def ranking(self, query: Query) -> Ranking:
        """The whole list. Each part of it is made only when it is read."""
        ranking = self._ranking(query)
        for rule in self.rules:
            ranking = rule.apply(query, ranking)
        return ranking

    def candidates(self, query: Query) -> CandidateSet:
        items = merged_candidates(self.retrievers, query)
        references = scale_references(self.retrievers, query)
        return CandidateSet(query, np.append(items, references) if len(references) else items)

    def head(self, query: Query) -> Scored:
        if self.ranker is None:
            return self.first_stage.retrieve(query, self.head_size)
        candidates = self.candidates(query)
        if not len(candidates):
            return NO_ITEMS
        features = self.ranker.features.compute(candidates)
        probabilities = self.ranker.probabilities(candidates, features.values)
        ranked = Scored(candidates.items, probabilities)
        return ranked[query.eligible[ranked.items]].in_order(query.space.ties)

    def tail_scores(self, query: Query, head: Scored, first_stage_scores: Floats) -> Floats:
        """Under a ranker they keep their order, and lie below every score of the head."""
        if self.ranker is None or not len(head):
            return first_stage_scores
        scale = np.abs(query.embedding.scores_of(head.items)).max() + np.float32(1e-20)
        squashed = first_stage_scores / (scale + np.abs(first_stage_scores))
        return np.asarray(head.scores[-1] * (1 + squashed) / 2)

    def _ranking(self, query: Query) -> Ranking:
        head = self.head(query)
        yield head
        remaining = query.without(head.items)
        for count in TAIL:
            block = self.first_stage.retrieve(remaining, count)
            yield Scored(block.items, self.tail_scores(query, head, block.scores))
            remaining = remaining.without(block.items)
