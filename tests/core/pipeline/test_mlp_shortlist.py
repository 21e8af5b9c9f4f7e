"""The index of an MLP that has a dot product beside it."""

import numpy as np
import pytest

from nearkin import Mlp
from nearkin.scoring.match import Match
from nearkin.trained.shortlist import fit_shortlist


@pytest.mark.parametrize("strength", [0, 0.1])
@pytest.mark.parametrize("has_bias", [False, True])
def test_the_index_finds_the_best_items_of_long_vectors(strength, has_bias):
    rng = np.random.default_rng(0)

    def normal(*shape):
        return rng.standard_normal(shape, np.float32)

    dim = 200
    mlp = Mlp(normal(dim, 16) / 4, normal(dim, 16) / 4, normal(16), strength * normal(16), dot=0.5)
    match = Match(normal(100, dim), normal(1500, dim), 5 * normal(1500) if has_bias else None, mlp)
    shortlist, keys = fit_shortlist(match, rng)
    strangers = normal(50, dim)
    found = np.argsort(-shortlist.queries(match, strangers) @ keys.T)[:, :20]
    best = np.argsort(-match.against(strangers))[:, :10]
    assert all(set(wanted) <= set(given) for wanted, given in zip(best, found, strict=True))
