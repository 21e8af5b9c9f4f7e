"""The pipeline that makes a list: retrieve candidates, rank them, and then apply the rules.

Serving, lists in bulk, evaluation and the ranker's training all run it. The "first stage" is the
one retriever that orders the list wherever no ranker does. A list is made lazily, in blocks: the
first is its "head", and the others are its "tail". Rules, such as boosts and diversity, change it
block by block.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.arrays import Floats
from nearkin.pipeline.merge import merged_candidates, scale_references
from nearkin.query.candidate_set import CandidateSet
from nearkin.query.query import Query
from nearkin.query.scored import NO_ITEMS, Ranking, RankingReader, Scored
from nearkin.ranking.ranker import Ranker
from nearkin.retrievers.retriever import Retriever
from nearkin.rules.rule import Rule

HEAD = 100  # items in the head, where there is no ranker
SHORT_HEAD = 20  # for a first stage whose cost grows with the count; most pages end within it
TAIL = 100, 1000, 1 << 40  # items in each block of the tail; the last block takes all the rest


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

    def with_rules(self, rules: Sequence[Rule]) -> Self:
        """A copy with more rules. They drop and reorder items, so the head is not a short one."""
        if not rules:
            return self
        return replace(self, rules=[*self.rules, *rules], head_size=max(self.head_size, HEAD))

    def page(self, query: Query, offset: int, k: int, head: Scored | None = None) -> Scored:
        """The k items from `offset` on. Pass `head` if `heads` has already computed it."""
        return RankingReader(self.ranking(query, head)).take(offset + k)[offset:]

    def ranking(self, query: Query, head: Scored | None = None) -> Ranking:
        """The whole list after the rules, as a lazy iterator of blocks."""
        ranking = self._ranking(query, head)
        for rule in self.rules:
            ranking = rule.apply(query, ranking)
        return ranking

    def head(self, query: Query) -> Scored:
        return self.heads([query])[0]

    def heads(self, queries: Sequence[Query]) -> list[Scored]:
        """The head of each query's list, which is the same whichever queries come with it.

        Each stage takes all the queries in turn, while its code and data are in the CPU's cache.
        """
        if self.ranker is None:
            return [self.first_stage.retrieve(query, self.head_size) for query in queries]
        candidate_sets = self.candidate_sets(queries)
        filled = [candidates for candidates in candidate_sets if len(candidates.items)]
        features = self.ranker.features.compute_each(filled)
        heads = dict.fromkeys(candidate_sets, NO_ITEMS)
        for candidates, own in zip(filled, features, strict=True):
            probabilities = self.ranker.probabilities(candidates, own.values)
            heads[candidates] = candidates.in_order_of(probabilities)
        return list(heads.values())

    def candidates(self, query: Query) -> CandidateSet:
        return self.candidate_sets([query])[0]

    def candidate_sets(self, queries: Sequence[Query]) -> list[CandidateSet]:
        candidate_sets = []
        for query, items in zip(queries, merged_candidates(self.retrievers, queries), strict=True):
            if query.unfiltered is not None:
                items = np.concatenate([items, scale_references(self.retrievers, query)])
            candidate_sets.append(CandidateSet(query, items))
        return candidate_sets

    def tail_scores(self, query: Query, head: Scored, first_stage_scores: Floats) -> Floats:
        """Under a ranker, squash first-stage scores to below the head's, keeping their order."""
        if self.ranker is None or not len(head):
            return first_stage_scores
        scale = np.abs(query.embedding.scores_of(head.items)).max() + np.float32(1e-20)
        squashed = first_stage_scores / (scale + np.abs(first_stage_scores))
        return np.asarray(head.scores[-1] * (1 + squashed) / 2)

    def _ranking(self, query: Query, head: Scored | None) -> Ranking:
        if head is None:
            head = self.head(query)
        yield head
        remaining = query
        block = head
        for count in TAIL:
            ceiling = block.scores.min(initial=np.inf)
            remaining = remaining.without(block.items)
            block = self.first_stage.retrieve(remaining, count)
            scores = self.tail_scores(query, head, block.scores)
            if not self.rules:
                # An approximate index may find late what it missed, and scores must not rise.
                scores = np.minimum(scores, ceiling)
            block = Scored(block.items, scores)
            yield block
