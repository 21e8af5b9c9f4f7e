"""The steps that turn a method's `Embedding` into a `TrainedModel` that a pipeline can serve.

An `Embedding` is the users' vectors (queries) and the items' (keys). Each function adds one more
thing that serving needs. `tuning.py` calls them for the model that is measured, and `refitting.py`
for the one that is stored.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearkin.activity.of_log import counters_after
from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.features.feature_set import FeatureSet
from nearkin.plugin.roles import Index
from nearkin.plugin.run import Run
from nearkin.ranking.ranker import Ranker
from nearkin.scoring.embedding import Embedding
from nearkin.scoring.ridge import fit_ridge, with_fold_in
from nearkin.scoring.text_keys import TextKeys
from nearkin.trained.feedback import NegativeFeedback
from nearkin.trained.model import TrainedModel, support
from nearkin.trained.plan import RankerPlan
from nearkin.training.data import TrainingData
from nearkin.training.indexing import Probes, build_index, build_similar


def indexed(graph: Graph, embedding: Embedding, indexes: Sequence[Index], run: Run) -> TrainedModel:
    """Build the base model, with what every method gets: fold-in, cold-start keys and indexes.

    Fold-in makes a user's vector from their history, or a new item's from its users. Cold-start
    keys are vectors for new items, made from their text.
    """
    score = with_fold_in(embedding, graph, run.rng).score
    keys = embedding.keys
    bias = np.zeros(len(keys), np.float32) if embedding.bias is None else embedding.bias
    item_fold_in = fit_ridge(
        graph.matrix.T.tocsr(),
        embedding.queries,
        np.column_stack([keys, bias]),
        run.rng,
        graph.ranks,
    )
    events = replace(graph.histories, baskets=None) if score.reads_order else None
    probes = Probes.of(score, graph.pairs if events is None else events)
    return TrainedModel(
        replace(graph, events=None, anonymous=None),
        events,
        score,
        build_index(probes, indexes, run),
        item_fold_in,
        embedding.warm,
        texts=graph.texts,
        text_keys=TextKeys.fit(graph.texts, score.match, graph.popularity),
        similar=build_similar(keys, support(graph.popularity), indexes, run),
    )


def with_facts(model: TrainedModel, data: TrainingData, include_seen: bool) -> TrainedModel:
    """Add what any method's requests need of the log: its weighting, popular items and events."""
    weighting = data.weighting
    model = replace(model, weighting=weighting, include_seen=include_seen, shelves=data.charts)
    has_types = len(weighting.types) > 1 or weighting.goal
    # An undo takes back one event, so each must be kept.
    return _with_order(model, data) if data.has_repeats or has_types else model


def ready_to_rank(model: TrainedModel, data: TrainingData) -> TrainedModel:
    """Add what a ranker's features read: the order of the events, and the live counters."""
    model = _with_order(model, data)
    if data.latest is None:
        return model
    return replace(model, counters=counters_after(data.latest, len(data.graph.items)))


def with_ranker(model: TrainedModel, features: FeatureSet, plan: RankerPlan) -> TrainedModel:
    features = FeatureSet({name: features.features[name] for name in plan.features})
    ranker = Ranker(features, plan.network, plan.cold_start, plan.follows_new_items)
    return replace(model, ranker=ranker)


def with_shelves(model: TrainedModel, data: TrainingData, log: Interactions) -> TrainedModel:
    """Add what only a stored version needs: the personal shelves, and the negative feedback.

    A shelf is a kind of list, such as "buy again". Negative feedback is the log's `marks`: its rows
    that count against an item, or take an event back.
    """
    feedback = None
    if log.ranks.total(len(log.marks or ())):
        own = log.marks or log.select(np.zeros(len(log), bool))
        feedback = NegativeFeedback.of(replace(own, ranks=log.ranks).aligned())
    shelves = data.charts.with_personal(log, has_repeats=data.has_repeats)
    return replace(model, feedback=feedback, shelves=shelves)


def _with_order(model: TrainedModel, data: TrainingData) -> TrainedModel:
    if model.events is not None:
        return model
    return replace(model, events=replace(data.graph.histories, baskets=None))
