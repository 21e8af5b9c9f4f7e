"""The features that a ranker may learn from: core's own, and the signals of the plugins.

The ranker is the network that orders a list's candidates. A "signal" is a feature or an
item-to-item table, and a "topic" groups signals in the training's report. A search offers the
ranker every signal. A later fit builds the feature set that the resulting `RankerPlan` names.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from scipy import sparse

from nearkin.arrays import Floats
from nearkin.data.graph import Graph
from nearkin.features.attribute_lift import AttributeLift
from nearkin.features.context_lifts import LiveContextLifts, StoredContextLifts
from nearkin.features.embedding_similarity import EmbeddingSimilarity
from nearkin.features.feature import Feature
from nearkin.features.feature_set import FeatureSet
from nearkin.features.live_counts import LiveCounts
from nearkin.features.live_pairs import LivePairs
from nearkin.features.meaning import MeaningSimilarity
from nearkin.features.method_score import MethodScore
from nearkin.features.nearest_items import NearestItems
from nearkin.features.other_score import OtherScore
from nearkin.features.text_similarity import TextSimilarity
from nearkin.features.user_facts import UserFacts
from nearkin.machine import release_freed_memory
from nearkin.plugin.roles import SignalMaker
from nearkin.plugin.run import Run
from nearkin.scoring.embedding import Embedding
from nearkin.scoring.neighbours import checked_table
from nearkin.scoring.part import Sizes
from nearkin.scoring.ridge import with_fold_in
from nearkin.trained.plan import RankerPlan
from nearkin.training.data import TrainingData
from nearkin.training.fitting import blamed_on
from nearkin.training.ranker.tables import overlaid, pruned

METHOD_SCORE = "method score"
TABLES = "item-to-item tables"
USER_FACTS = "user facts"
_ATTRIBUTE_LIFT = "attribute lift"


@dataclass
class Signals:
    """Collects the features and item-to-item tables, by name, that become a `FeatureSet`."""

    features: dict[str, Feature]
    tables: dict[str, sparse.csr_array]
    topics: dict[str, str]  # each signal's heading in the report of feature importance
    popularity: Floats  # how many users each of the graph's items has

    @property
    def size(self) -> int:
        return len(self.popularity)

    @classmethod
    def own(cls, data: TrainingData, embedding: Embedding, run: Run) -> Self:
        """Core's own features, each only if the data has what it reads."""
        graph = data.graph
        is_live = data.latest is not None
        signals = cls({USER_FACTS: UserFacts()}, {}, {}, graph.popularity)
        signals.add("taste", {METHOD_SCORE: MethodScore()})
        signals.add("taste", {"likeness": EmbeddingSimilarity.fit(embedding.keys)})
        for name, other in embedding.others.items():
            signals.add("taste", {name: OtherScore(with_fold_in(other, graph, run.rng).score)})
            signals.add("taste", {f"{name}: nearest items": NearestItems(other.keys)})
        if graph.texts.width:
            signals.add("text", {"wording": TextSimilarity()})
        if graph.catalog.text_vectors is not None:
            signals.add("text encoder", {MeaningSimilarity.kind: MeaningSimilarity.fit(graph)})
        if is_live:
            signals.add("live counts", {"live counts": LiveCounts()})
            signals.add("live pairs", {"live pairs": LivePairs()})
        if data.charts.contexts.columns:
            signals.add("context", {"stored context": StoredContextLifts()})
            if is_live:
                signals.add("context", {"live context": LiveContextLifts()})
        if data.charts.attribute_lifts is not None:
            signals.add("user attributes", {_ATTRIBUTE_LIFT: AttributeLift()})
        return signals

    def add(self, topic: str, signals: Mapping[str, sparse.csr_array | Feature]) -> None:
        for name, signal in signals.items():
            self.topics[name] = topic
            if isinstance(signal, Feature):
                self.features[name] = signal
            else:
                self.tables[name] = checked_table("a table", signal, self.size)

    def add_from(self, makers: Sequence[SignalMaker], graph: Graph, run: Run) -> None:
        """Add the plugins' signals. A failure is reported under the name of its plugin's signal."""
        sizes = Sizes(len(graph.users), self.size)
        for maker in makers:
            run.progress(f"making the signal {maker.name}")
            with blamed_on(f"signal {maker.name}"):
                for name, signal in maker.make(graph, run).items():
                    checked = signal.checked(sizes) if isinstance(signal, Feature) else signal
                    self.add(maker.topic, {name: checked})
            release_freed_memory()

    def lack_some_of(self, plan: RankerPlan) -> bool:
        """Whether the plan needs a missing feature that `feature_set` cannot supply."""
        return bool(set(plan.features) - {TABLES, _ATTRIBUTE_LIFT, *self.features})

    def feature_set(self, plan: RankerPlan | None = None) -> FeatureSet:
        """All the signals, or only those that the plan's networks read.

        The item-to-item tables are merged into one feature, and dropped here to free their memory.
        """
        tables = self.tables
        self.tables = {}
        # A plan is made on part of the data. Its networks need the same inputs on all the data,
        # so a table that is now missing is given as an empty one.
        if plan is not None:
            nothing = sparse.csr_array((self.size, self.size), dtype="f")
            tables = {name: tables.get(name, nothing) for name in plan.tables}
        features = dict(self.features)
        if tables:
            features[TABLES] = pruned(overlaid(tables, self.size), self.popularity)
        if plan is not None:  # likewise for the lift by user attributes
            features.setdefault(_ATTRIBUTE_LIFT, AttributeLift())
        return FeatureSet({name: features[name] for name in (plan.features if plan else features)})
