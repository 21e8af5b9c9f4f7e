"""Learns a ranker from steps that its signals have not seen, and keeps what helps."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np

from nearkin.arrays import Floats, Mask
from nearkin.learning.descent import Examples, Learner
from nearkin.learning.examples import Cases, cases_of, ndcg
from nearkin.plugin.replay import Replay
from nearkin.plugin.run import Run
from nearkin.scoring.network import Network
from nearkin.scoring.ranker import FIRST_STAGE, Inputs
from nearkin.scoring.score import Score

FEWEST_CASES = 200
_MOST_CASES, _MOST_EVENTS, _MOST_CELLS = 50_000, 5e6, 2.5e9  # the last is cases times items
_MOST_CHECKED = 2500
_PASSES, _RATE = 6, 4e-3
_LAST_PASSES, _LAST_RATE = 2, 1.5e-3


@dataclass(frozen=True, eq=False)
class Lessons:
    """What outlasts the signals that taught it, which are made again from all the data."""

    network: Network
    signals: tuple[str, ...]  # the names of those that it reads, in order
    repeats: bool
    figures: Mapping[str, float]


def learn(
    replay: Replay, score: Score, inputs: Inputs, topics: Mapping[str, str], run: Run
) -> Lessons | None:
    """None if it ranks no better than the first stage, on cases that were set aside.

    `topics` has each signal's.
    """
    replay = replay.first(int(np.clip(_MOST_CELLS / inputs.items, 3000, _MOST_CASES)), _MOST_EVENTS)
    aside = min(len(replay) // 4, _MOST_CHECKED)
    checks = list(cases_of(replay.take(slice(aside)), score, inputs, run))
    rest = cases_of(replay.take(slice(aside, None)), score, inputs, run)
    examples = _joined(cases.examples(run.rng) for cases in chain(checks, rest))
    checked = _joined(cases.examples() for cases in checks)
    studied = examples.take(slice(len(checked.targets), None))
    if not len(studied.targets) or not len(checked.targets):
        return None
    run.progress("training the ranker")
    learner = Learner.of(studied, run.rng)
    learner.descend(studied, _PASSES, _RATE, run.rng)
    gains = np.concatenate([_gains(cases, learner.network()) for cases in checks])
    if gains.mean() <= gains.std() / np.sqrt(len(gains)):
        return None

    names = np.array(
        [n for n, values in checks[0].features.items() for _ in range(values.shape[1])]
    )
    usual = learner.losses(checked, names != "")

    def worth(*hidden: str) -> float:
        return float((learner.losses(checked, ~np.isin(names, hidden)) - usual).mean())

    useless = [name for name in inputs.signals if worth(name) <= 0]
    topics = {FIRST_STAGE: "taste", **topics}
    worths = {
        topic: max(worth(*(name for name in topics if topics[name] == topic)), 0)
        for topic in sorted(set(topics.values()))
    }
    shown: Mask = ~np.isin(names, useless)
    learner.scale *= shown
    learner.descend(examples, _LAST_PASSES, _LAST_RATE, run.rng)
    figures = {
        f"ranker.{topic}": value / (sum(worths.values()) or 1) for topic, value in worths.items()
    }
    kept = tuple(name for name in inputs.signals if name not in useless)
    return Lessons(
        learner.network(shown), kept, inputs.repeats, figures | {"ranker_gain": float(gains.mean())}
    )


def _gains(cases: Cases, network: Network) -> Floats:
    logits = np.where(cases.real, network(np.hstack(list(cases.features.values()))), -np.inf)
    hits = np.take_along_axis(cases.hits, np.argsort(-logits, axis=1), axis=1)
    return np.asarray(ndcg(hits, cases.wanted) - cases.first_stage)


def _joined(parts: Iterable[Examples]) -> Examples:
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))
