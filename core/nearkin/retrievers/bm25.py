"""Keyword search: retrieves the items that have a search query's words, ranked by BM25."""

from dataclasses import dataclass

from nearkin.arrays import Floats
from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.retrievers.retriever import Retriever
from nearkin.text.matching import Matcher


@dataclass(frozen=True, eq=False)
class Bm25Retriever(Retriever):
    """A score is a tier plus a relevance below 1.

    First come the items that the query names, then those with all its words, then the others.
    """

    name = "bm25"
    count = 300
    matcher: Matcher
    priors: Floats  # a factor for the relevance of each trained item

    def retrieve(self, query: Query, count: int) -> Scored:
        """The best matches, even if fewer than `count`.

        Items that have only common words of the query are left out, unless nothing else matches,
        or they are needed to fill a `count` above the usual `self.count`.
        """
        found = self._best(query, count, any_word=False)
        is_enough = len(found) >= count or (len(found) > 0 and count <= self.count)
        if is_enough or not self.matcher.has_common_words:
            return found
        return self._best(query, count, any_word=True)

    def _best(self, query: Query, count: int, *, any_word: bool) -> Scored:
        ties = query.space.ties
        found = self.matcher.best(query.eligible, count, self.priors, ties, any_word=any_word)
        return Scored(*found).best(count, ties)
