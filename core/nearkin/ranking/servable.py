"""Everything that ranking needs of a trained model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.catalog import Catalog
from nearkin.data.graph import Graph
from nearkin.data.histories import Histories
from nearkin.data.texts import Texts
from nearkin.data.weighting import Weighting
from nearkin.plugin.roles import Index
from nearkin.plugin.run import Run
from nearkin.ranking.indexing import Probes, build_retrieval, build_similar
from nearkin.ranking.marks import Marks
from nearkin.ranking.retrieval import Retrieval
from nearkin.ranking.stand_ins import StandIns
from nearkin.scoring.embedding import Embedding, WarmStart
from nearkin.scoring.narrow import blocks_of, lengths_of
from nearkin.scoring.people import People
from nearkin.scoring.ranker import Ranker
from nearkin.scoring.ridge import Ridge, fit_ridge, with_fold_in
from nearkin.scoring.score import Score
from nearkin.scoring.text_keys import TextKeys
from nearkin.shelves.stock import Stock

_SUPPORT = 5  # users that an item needs for its similarities to count half


@dataclass(frozen=True, eq=False)
class Servable:
    graph: Graph  # of pairs alone
    events: Histories | None  # only for a score that reads order, or a log with repeats
    score: Score  # always with an encoder
    retrieval: Retrieval
    item_fold_in: Ridge  # from the queries of a new item's users to its key, then its bias
    warm: WarmStart | None = None
    weighting: Weighting = field(default_factory=Weighting)
    include_seen: bool = False  # for requests that do not say
    rotation: Floats | None = None  # (dim, dim), orthogonal
    ranker: Ranker | None = None
    texts: Texts | None = None
    text_keys: TextKeys | None = None
    marks: Marks | None = None
    stock: Stock | None = None
    similar: Retrieval | None = None  # where the items are too many to scan

    @property
    def catalog(self) -> Catalog:
        return self.graph.catalog

    @property
    def histories(self) -> Histories:
        """As much of each user's as the score reads."""
        return self.graph.pairs if self.events is None else self.events

    @cached_property
    def end(self) -> float | None:
        """The latest time that it was trained on."""
        return None if self.graph.times is None else float(self.graph.times.max())

    @cached_property
    def marked_rows(self) -> Rows:
        """The trained row of each of the marks' items, or -1."""
        return self.graph.items.rows(self.marks.items) if self.marks else np.empty(0, int)

    @cached_property
    def stand_ins(self) -> StandIns:
        assert self.texts is not None
        return StandIns.of(self.texts, self.graph.popularity)

    @cached_property
    def key_lengths(self) -> Floats:
        return lengths_of(self.score.match.keys)

    @cached_property
    def query_lengths(self) -> Floats:
        users, dim = np.arange(len(self.graph.users)), self.score.match.keys.shape[1]
        parts = (self.queries(users[block]) for block in blocks_of(len(users), dim))
        return np.concatenate(list(map(lengths_of, parts)))

    def people(self, users: Rows) -> People:
        """These users, just as training left them."""
        return People.continued(users, self.histories.take(users), None)

    def queries(self, users: Rows) -> Floats:
        return self.score.match.queries_of(self.people(users))

    def scores(self, users: Rows) -> Floats:
        """These trained users against every trained item, by brute force."""
        return self.score.scores(self.people(users))

    def exported(self, vectors: Floats) -> Floats:
        """Queries or keys as others get them: turned to lie where the last version's did."""
        return vectors if self.rotation is None else vectors @ self.rotation


def support(users: Floats) -> Floats:
    """How far the similarities of items with so many users count."""
    return users / (users + _SUPPORT)


def make_servable(
    graph: Graph, embedding: Embedding, indexes: Sequence[Index], run: Run
) -> Servable:
    """Add to a method's result what every method gets: fold-in, keys from text, and an index."""
    score = with_fold_in(embedding, graph, run.rng).score
    queries, keys = embedding.queries, embedding.keys
    bias = np.zeros(len(keys), np.float32) if embedding.bias is None else embedding.bias
    users_by_item = graph.matrix.T.tocsr()
    item_fold_in = fit_ridge(
        users_by_item, queries, np.column_stack([keys, bias]), run.rng, graph.ranks
    )
    events = replace(graph.histories, baskets=None) if score.reads_order else None
    probes = Probes.of(score, graph.pairs if events is None else events)
    return Servable(
        replace(graph, events=None, anonymous=None),
        events,
        score,
        build_retrieval(probes, indexes, run),
        item_fold_in,
        embedding.warm,
        texts=graph.texts,
        text_keys=TextKeys.of(graph.texts, score.match, graph.popularity),
        similar=build_similar(keys, support(graph.popularity), indexes, run),
    )
