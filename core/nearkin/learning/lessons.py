"""Learns a ranker from steps that its signals have not seen, and keeps what helps."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from nearkin.arrays import Floats, Mask
from nearkin.evaluation.lists import model_lists
from nearkin.learning.descent import Examples, Learner, Scaling
from nearkin.learning.examples import Cases, cases_of, ndcg
from nearkin.plugin.replay import Replay
from nearkin.plugin.run import Run
from nearkin.ranking.current import Current
from nearkin.ranking.servable import Servable
from nearkin.ranks import Ranks
from nearkin.scoring.network import Network
from nearkin.scoring.ranker import FIRST_STAGE, Inputs, Ranker

FEWEST_CASES = 200
_MOST_CASES, _MOST_EVENTS, _MOST_CELLS = 50_000, 5e6, 2.5e9  # the last is cases times items
_MOST_CHECKED, _MOST_UNMET = 2000, 12_000
_COST_OF_A_NEW_ITEM = 6  # to a case, in trained ones
_PASSES, _RATE = 6, 4e-3
_LAST_PASSES, _LAST_RATE = 2, 1.5e-3
_FEWEST_NEW, _LINEAR_RATE = 30, 1e-2  # lists in which a new item is a hit
_NEGLIGIBLE = 0.01  # a share of the hits, or of the worth of all signals


@dataclass(frozen=True, eq=False)
class Lessons:
    """What outlasts the signals that taught it, which are made again from all the data."""

    network: Network
    tables: tuple[str, ...]  # the names of the signals that it reads
    clues: tuple[str, ...]
    repeats: bool
    searches: bool
    among_new: Network | None
    figures: Mapping[str, float]

    def ranker(self, inputs: Inputs) -> Ranker:
        clues = {name: inputs.clues[name] for name in self.clues}
        inputs = replace(inputs, clues=clues, searches=self.searches)
        return Ranker(inputs, self.network, self.among_new)


def learn(
    replay: Replay, first: Servable, inputs: Inputs, topics: Mapping[str, str], run: Run
) -> Lessons | None:
    """None if it ranks no better than the first stage, on cases that were set aside.

    `topics` has each signal's.
    """
    current, size, ranks = Current.of(first), len(first.graph.items), run.ranks
    sample = replay.first(min(ranks.total(len(replay)) // 4, _MOST_CHECKED), _MOST_EVENTS / 10)
    checks = list(cases_of(sample, current, inputs, run))
    blind = list(cases_of(sample, current, replace(inputs, searches=False), run))
    if _reach(blind, ranks) > (1 - _NEGLIGIBLE) * _reach(checks, ranks):
        inputs, checks = replace(inputs, searches=False), blind
    scanned = size * inputs.searches + _COST_OF_A_NEW_ITEM * (len(current.items) - size)
    most = np.clip(_MOST_CELLS / max(scanned, 1), 3000, _MOST_CASES)
    rest = replay.first(int(most), _MOST_EVENTS).take(slice(len(sample), None))
    scaling, of_new = Scaling.of(ranks.joined(_candidates_of(checks))), list[Examples]()

    def studied(cases: Cases) -> Examples:
        of_new.append(cases.among(cases.items >= size).examples(scaling, run.rng))
        return cases.examples(scaling, run.rng)

    examples = _joined(map(studied, chain(checks, cases_of(rest, current, inputs, run))))
    met_new = ranks.total(sum(len(some.targets) for some in of_new)) >= _FEWEST_NEW
    checked = _joined(cases.examples(scaling) for cases in checks)
    if not 0 < ranks.total(len(checked.targets)) < ranks.total(len(examples.targets)):
        return None
    run.progress("training the ranker")
    learner = Learner.of(scaling, run.rng)
    learner.descend(
        examples.take(slice(len(checked.targets), None)), _PASSES, _RATE, run.rng, ranks
    )
    gains = np.concatenate([_ndcg(cases, learner.network()) for cases in checks])
    gains = ranks.joined(gains - model_lists(first, sample, 20).per_user(20)["ndcg"])
    if gains.mean() <= (0 if met_new else gains.std() / np.sqrt(len(gains))):
        return None

    names = np.array(checks[0].names)
    usual = learner.losses(checked, names != "")

    def worth(*hidden: str) -> float:
        losses = learner.losses(checked, ~np.isin(names, hidden))
        return max(float(ranks.joined(losses - usual).mean()), 0)

    topics = {FIRST_STAGE: "taste", **topics}
    worths = {
        topic: worth(*(name for name in topics if topics[name] == topic))
        for topic in sorted(set(topics.values()))
    }
    total = sum(worths.values()) or 1
    useless = [name for name in inputs.clues if worth(name) <= _NEGLIGIBLE / 5 * total]
    useless = [name for name in useless if not (met_new and inputs.clues[name].knows_new_items)]
    shown: Mask = ~np.isin(names, useless)
    learner.shown &= shown
    learner.descend(examples, _LAST_PASSES, _LAST_RATE, run.rng, ranks)
    among_new = Learner.of(scaling, run.rng, linear=True)
    if met_new:
        # Too few steps name a new item to learn their order from, so their earlier events join in.
        if run.validation and (unmet := run.validation.unmet):
            unmet = unmet.first(min(_MOST_UNMET, int(most)), _MOST_EVENTS / 4)
            for cases in cases_of(unmet, current, inputs, run):
                of_new.append(cases.among(cases.items >= size).examples(scaling, run.rng))
        among_new.shown &= shown
        among_new.descend(_joined(of_new), 2 * _PASSES, _LINEAR_RATE, run.rng, ranks)
    figures = {f"ranker.{topic}": value / total for topic, value in worths.items()}
    return Lessons(
        learner.network(shown),
        inputs.links.names,
        tuple(name for name in inputs.clues if name not in useless),
        inputs.repeats,
        inputs.searches,
        among_new.network(shown) if met_new else None,
        figures | {"ranker_gain": float(gains.mean())},
    )


def _reach(parts: list[Cases], ranks: Ranks) -> float:
    """The share of what was wanted that is among the candidates."""
    shares = np.concatenate([cases.hits.sum(axis=1) / cases.wanted for cases in parts])
    return float(ranks.joined(shares).mean())


def _candidates_of(parts: list[Cases]) -> Floats:
    """(some candidates, features)"""
    return np.vstack([c.features.transpose(0, 2, 1)[c.items >= 0][::3] for c in parts])


def _ndcg(cases: Cases, network: Network) -> Floats:
    logits = np.where(cases.items >= 0, network(cases.features), -np.inf)
    return ndcg(np.take_along_axis(cases.hits, np.argsort(-logits, axis=1), axis=1), cases.wanted)


def _joined(parts: Iterable[Examples]) -> Examples:
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))
