"""The result of training, as serving reads it: the data, the scoring function and the indexes.

A query is a user's vector, and a key is an item's vector. A shelf is a kind of list, such as
similar items. Nothing here reflects the events that were recorded after training.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nearkin.activity.counters import Counters
from nearkin.arrays import Floats, Rows
from nearkin.data.catalog import Catalog
from nearkin.data.graph import Graph
from nearkin.data.histories import Histories
from nearkin.data.texts import Texts
from nearkin.data.weighting import Weighting
from nearkin.query.proxy_items import PopularTexts
from nearkin.ranking.ranker import Ranker
from nearkin.reranking.reranker import Reranker
from nearkin.scoring.embedding import WarmStart
from nearkin.scoring.quantized import lengths_of
from nearkin.scoring.query_batch import QueryBatch
from nearkin.scoring.ridge import Ridge
from nearkin.scoring.score import Score
from nearkin.scoring.text_keys import TextKeys
from nearkin.shelves.attribute_lifts import AttributeLifts
from nearkin.shelves.contexts import Contexts
from nearkin.shelves.sales import Sales
from nearkin.shelves.shelf_models import ShelfModels
from nearkin.tastes.item_vectors import fit_item_vectors
from nearkin.tastes.tastes import Tastes
from nearkin.text.index import StoredIndex
from nearkin.text.priors import popularity_priors
from nearkin.trained.feedback import NegativeFeedback
from nearkin.trained.plan import Plan
from nearkin.trained.vector_index import VectorIndex

_SUPPORT = 5  # users that an item needs for its similarities to count half


@dataclass(frozen=True, eq=False)
class TrainedModel:
    graph: Graph  # user and item pairs only, without the events
    events: Histories | None  # only for a model that reads order, or a log with repeats
    score: Score  # always with an encoder
    index: VectorIndex
    item_fold_in: Ridge  # predicts a new item's key and bias from its users' queries
    warm: WarmStart | None = None
    weighting: Weighting = field(default_factory=Weighting)
    include_seen: bool = False  # the default for requests that do not set this option
    rotation: Floats | None = None  # (dim, dim), orthogonal; aligns exports across versions
    ranker: Ranker | None = None
    texts: Texts | None = None
    text_keys: TextKeys | None = None
    feedback: NegativeFeedback | None = None
    shelves: ShelfModels | None = None
    similar: VectorIndex | None = None  # an index for cosines between items
    counters: Counters | None = None  # as of the log's end, for a ranker that reads them
    reranker: Reranker | None = None  # reorders a caller's list; learned from shown lists
    plan: Plan | None = None  # the method, tuned options and ranker that training chose
    search_index: StoredIndex | None = None  # a model that is only validated has none
    text_vector_index: VectorIndex | None = None  # of a text encoder's vectors
    # These three are added when the model is stored. Without an index, every row is scored.
    stored_tastes: Tastes | None = None
    user_index: VectorIndex | None = None  # of the trained users' profiles
    directions: VectorIndex | None = None  # an index of the keys, normalized to length 1

    @property
    def catalog(self) -> Catalog:
        return self.graph.catalog

    @property
    def user_table(self) -> Catalog:
        return self.graph.user_table

    @property
    def attribute_lifts(self) -> AttributeLifts | None:
        return self.shelves.attribute_lifts if self.shelves else None

    @property
    def sales(self) -> Sales | None:
        return self.shelves.sales if self.shelves else None

    @property
    def contexts(self) -> Contexts:
        return self.shelves.contexts if self.shelves else Contexts()

    @property
    def is_popularity(self) -> bool:
        """Whether an item's score is just its number of users, with no personalization."""
        keys = self.score.match.keys
        has_one_number = keys.shape[1] == 1 and self.ranker is None and not self.score.signals
        return has_one_number and np.array_equal(keys[:][:, 0], self.graph.popularity)

    @cached_property
    def ranker_knows_no_order(self) -> bool:
        """Whether the model has a ranker that was trained on a log with one step for each user.

        Such a ranker has never seen events weighted by their order, so serving must not weight
        them so either.
        """
        if self.ranker is None or self.histories.times is not None:
            return False
        histories = self.histories
        have_events = histories.lengths > 0
        firsts = histories.step[histories.starts[:-1][have_events]]
        lasts = histories.step[histories.starts[1:][have_events] - 1]
        return bool((firsts == lasts).all())

    @cached_property
    def histories(self) -> Histories:
        """The users' histories: their events if the model keeps them, else their distinct items."""
        return self.graph.pairs if self.events is None else self.events

    @cached_property
    def end(self) -> float | None:
        """The time of the latest training event, if the log has times."""
        return None if self.graph.times is None else float(self.graph.times.max())

    @cached_property
    def initial_counters(self) -> Counters:
        """The live counters' starting values, which recorded events then update."""
        graph = self.graph
        counters = self.counters or Counters.empty(
            len(graph.items), len(graph.users), self.end or 0
        )
        counters = counters.without_users()
        return counters.counting_sales(self.sales.half_lives) if self.sales else counters

    @cached_property
    def feedback_rows(self) -> Rows:
        """The trained row of each of the feedback's items, or -1."""
        return self.graph.items.rows(self.feedback.items) if self.feedback else np.empty(0, int)

    @cached_property
    def popular_texts(self) -> PopularTexts:
        assert self.texts is not None
        return PopularTexts.fit(self.texts, self.graph.popularity)

    @cached_property
    def search_priors(self) -> Floats:
        return popularity_priors(self.graph.popularity)

    @cached_property
    def blank_key(self) -> Floats:
        """(dim + 1,): the key, then the bias, of an item with neither users nor text."""
        no_users = np.zeros((1, self.score.match.keys.shape[1]))
        return np.asarray(self.item_fold_in(no_users, np.zeros(1))[0])

    @cached_property
    def key_lengths(self) -> Floats:
        return lengths_of(self.score.match.keys)

    @cached_property
    def mean_key_length(self) -> float:
        return float(self.key_lengths.mean())

    @cached_property
    def tastes(self) -> Tastes:
        """The stored tastes, or else tastes that are fitted on first use."""
        if self.stored_tastes is not None:
            return self.stored_tastes
        item_vectors = fit_item_vectors(self.graph.matrix, self.graph.popularity, start=None)
        return Tastes.fit(self.graph, self.histories, item_vectors)

    def query_batch(self, users: Rows) -> QueryBatch:
        """The query batch of these trained users, without any event since training."""
        return QueryBatch.as_trained(users, self.histories.take(users))

    def queries(self, users: Rows) -> Floats:
        return self.score.match.queries_of(self.query_batch(users))

    def scores(self, users: Rows) -> Floats:
        """These trained users against every trained item, by brute force."""
        return self.score.scores(self.query_batch(users))

    def exported(self, vectors: Floats) -> Floats:
        """Queries or keys for export: rotated to align with the previous version's."""
        return vectors if self.rotation is None else vectors @ self.rotation

    def imported(self, vectors: Floats) -> Floats:
        """The reverse of `exported`."""
        return vectors if self.rotation is None else vectors @ self.rotation.T


def support(users: Floats) -> Floats:
    """The shrinkage factor, from 0 to 1, on the similarities of items with this many users."""
    return users / (users + _SUPPORT)
