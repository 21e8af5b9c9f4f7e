"""Explains a ranker's scores: by how much each of its signals raised each candidate's odds.

A signal is a named group of feature rows. Its effect is measured by ablation: the candidates are
scored again with those rows set to their mean over the candidates.
"""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats
from nearkin.features.row_names import row_names
from nearkin.query.candidate_set import CandidateSet
from nearkin.ranking.ranker import Ranker

_MOST_NAMED = 3  # signals, for one candidate
_LEAST_FACTOR = 1.1  # a signal that multiplies the odds by less is not named


class SignalEffect(NamedTuple):
    signal: str
    factor: float  # by which the item's odds exceed those with an average candidate's signal


def signal_factors(ranker: Ranker, candidates: CandidateSet) -> dict[str, Floats]:
    """By signal, each candidate's odds divided by its odds with that signal set to its mean."""
    features = ranker.features.compute(candidates)
    values = features.values.copy()
    names = row_names(ranker.features, features.blocks)

    def centred_logits(values: Floats) -> Floats:
        logs = np.log(ranker.probabilities(candidates, values), dtype=np.float64)
        return np.asarray(logs - logs.mean())

    usual = centred_logits(values)
    factors = {}
    for name in dict.fromkeys(names.tolist()):
        rows = names == name
        ablated = values.copy()
        ablated[rows] = values[rows].mean(axis=1, keepdims=True)
        factors[name] = np.exp(usual - centred_logits(ablated))
    return factors


def strongest_effects(factors: dict[str, Floats], candidate: int) -> list[SignalEffect]:
    """The few signals that raised the candidate at this index most, the strongest first."""
    effects = [SignalEffect(name, float(row[candidate])) for name, row in factors.items()]
    effects.sort(key=lambda effect: -effect.factor)
    return [effect for effect in effects[:_MOST_NAMED] if effect.factor >= _LEAST_FACTOR]
