"""Text search: turns the words in a request's `query` into a pipeline, or into a filter.

Alone, the words make a list by relevance, which the user's taste and recent sales then reorder.
With a shelf, such as trending, they only narrow that list to the items that have every word.
`text/` does the parsing and the matching.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from nearkin.arrays import Mask, Rows
from nearkin.kernels.search import ALL_WORDS
from nearkin.live.items import Items
from nearkin.live.state import ServingState
from nearkin.pipeline.pipeline import Pipeline
from nearkin.query.request import Request
from nearkin.query.scored import Scored
from nearkin.retrievers.bm25 import Bm25Retriever
from nearkin.retrievers.hybrid import HybridRetriever
from nearkin.retrievers.retriever import Retriever, Scorer
from nearkin.rules.taste import TasteRule
from nearkin.text.matching import Matcher
from nearkin.text.parsing import parse
from nearkin.text.reader import IndexReader
from nearkin.text.tokens import as_written, word_term


@dataclass(frozen=True, eq=False)
class Search:
    """A query that is parsed and corrected against one snapshot's index of words."""

    state: ServingState
    matcher: Matcher
    typed: str
    corrected_query: str  # empty if it is searched as it was typed

    @classmethod
    def of(cls, state: ServingState, request: Request, reader: IndexReader) -> Self:
        parsed = parse(
            reader,
            request.query,
            prefix=request.prefix,
            synonyms=request.synonyms,
            spell=partial(_as_in_a_title, state.items, reader),
        )
        return cls(state, Matcher.of(reader, parsed), request.query, parsed.corrected)

    def pipeline(self, chart: Scorer, *, is_personal: bool) -> Pipeline:
        """Retrieve by relevance, then reorder by taste and by the best sellers in `chart`."""
        retriever = self._retriever()
        rules = [TasteRule(chart, is_personal)]
        return Pipeline(retriever, rules=rules, head_size=retriever.count)

    def having_all_words(self) -> Mask:
        """The items with every word, to narrow a shelf by.

        A shelf has an order of its own, so it could not put the poorer matches last.
        """
        found = self._every_match(any_word=False)
        having = np.zeros(len(self.state.items), bool)
        having[found.items[found.scores >= ALL_WORDS]] = True
        return having

    def having_any_word(self) -> Rows:
        """The items with at least one of the words, the best match first."""
        return self._every_match(any_word=True).in_order(self.state.items.ties).items

    def _retriever(self) -> Retriever:
        model = self.state.model
        by_words = Bm25Retriever(self.matcher, model.search_priors)
        vectors = self.state.items.text_vectors
        has_words = any(map(str.isalnum, self.typed))
        if vectors is None or not has_words:
            return by_words
        assert model.text_vector_index is not None
        assert model.search_index is not None
        vector = vectors.stored.encoder.of_query(self.corrected_query or self.typed)
        size = model.search_index.size
        return HybridRetriever(by_words, model.text_vector_index, size, vectors, vector)

    def _every_match(self, *, any_word: bool) -> Scored:
        items = self.state.items
        everything = np.ones(len(items), bool)
        priors = self.state.model.search_priors
        found = self.matcher.best(everything, len(items), priors, items.ties, any_word=any_word)
        return Scored(*found)


def _as_in_a_title(items: Items, reader: IndexReader, word: str) -> str:
    """A corrected word as an item's title spells it, with the accents that the index drops."""
    ids = items.ids(reader.best_item(word_term(word)))
    return as_written(word, items.title(ids[0])) if ids else word
