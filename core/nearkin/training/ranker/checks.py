"""The ranker's validation cases, which tell whether it helps and which features to keep.

A case is a request before one held-out step (a user's events at one moment), whose items are its
answers. `fit.py` keeps these cases out of the ranker's main fit, and then compares the ranker's
order on them with the order that would be served without it.

A "rank" is one process of a distributed training, which holds a share of the users.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.evaluation import metrics
from nearkin.evaluation.cases import Case, cases_of
from nearkin.evaluation.replay import Replay
from nearkin.query.request import Request
from nearkin.ranking.network import Network
from nearkin.ranks import Ranks
from nearkin.trained.model import TrainedModel
from nearkin.training.ranker.descent import Examples, Scaling
from nearkin.training.ranker.examples import ExampleCollector, LabelledList, labelled

_K = 20  # the cut-off of NDCG
_CASES_FOR_RECALL = 500  # about this many cases measure each retriever's recall


@dataclass(frozen=True, eq=False)
class Checks:
    steps: Replay
    lists: list[LabelledList | None]  # for each case; None if no candidate is an answer
    hit_steps: Rows  # the places in `steps` of the cases that have a list
    first_stage: Floats  # each case's NDCG without a ranker
    recalls: dict[str, float]  # of each retriever, and of all the candidates

    @classmethod
    def of(cls, model: TrainedModel, steps: Replay, ranks: Ranks) -> Self:
        lists: list[LabelledList | None] = []
        hit_steps = []
        first_stage = []
        found = Counter[str]()
        every = len(steps) // ranks.part(_CASES_FOR_RECALL) + 1
        for case, one in labelled(cases_of(model, steps, Request())):
            pipeline = case.prepared.pipeline
            if not len(lists) % every:
                found.update(_recalls(case, one))
            lists.append(one)
            if one is not None:
                hit_steps.append(case.step)
            listed = replace(pipeline, ranker=None, head_size=_K).head(case.prepared.query).items
            first_stage.append(
                _ndcg((listed[:, None] == case.answers).any(axis=1), len(case.answers))
            )
        totals = Counter[str]()
        for own in ranks.gather(dict(found)):
            totals.update(own)
        cases = totals.pop("cases", 1)
        recalls = {name: total / cases for name, total in totals.items()}
        return cls(steps, lists, np.array(hit_steps, np.int64), np.array(first_stage), recalls)

    @property
    def useful(self) -> list[LabelledList]:
        """The lists that have an answer among their candidates."""
        return [one for one in self.lists if one is not None]

    def scaling(self, ranks: Ranks) -> Scaling:
        """The features' standardisation, from every third candidate on all training processes."""
        sample = np.vstack([one.features.values.T[::3] for one in self.useful])
        return Scaling.of(ranks.joined(sample))

    def examples(self, scaling: Scaling) -> Examples:
        """The lists as examples with all of their candidates, not a sample."""
        collector = ExampleCollector(scaling, None, max(len(one.hits) for one in self.useful))
        for one in self.useful:
            collector.add(one)
        return collector.examples()

    def gains(self, network: Network) -> Floats:
        """Each case's NDCG with this network, less that without a ranker."""
        ranked = np.zeros(len(self.lists))
        for case, one in enumerate(self.lists):
            if one is not None:
                order = np.argsort(-network(one.features.values))[:_K]
                ranked[case] = _ndcg(one.hits[order], one.wanted)
        return ranked - self.first_stage


def _recalls(case: Case, merged: LabelledList | None) -> dict[str, float]:
    """The share of the case's answers that each retriever finds."""
    found: dict[str, Rows] = {}
    for retriever in case.prepared.pipeline.retrievers:
        items = retriever.retrieve(case.prepared.query, retriever.count).items
        found[retriever.name] = np.union1d(found.get(retriever.name, items), items)
    recalls = {name: float(np.isin(case.answers, items).mean()) for name, items in found.items()}
    return recalls | {"all": merged.hits.sum() / merged.wanted if merged else 0.0, "cases": 1}


def _ndcg(hits: Mask, wanted: int) -> float:
    discounts = metrics.discounts(_K)
    return float(discounts[: len(hits)] @ hits / discounts[:wanted].sum())
