"""A retraining keeps the vectors where they were, or else names a new space."""

from dataclasses import replace

import numpy as np
import pytest

from logs import log_of, planted, rows_of
from methods import Svd
from nearkin.data.terms import unit
from nearkin.jobs.job import Job, run_job
from nearkin.plugin.registry import Registry
from nearkin.store.store import Store
from nearkin.training.recipe import PluginChoice, Recipe

REGISTRY = Registry()
ROWS = rows_of(planted(600, 600, events=20))
ITEMS = [f"i{number}" for number in range(600)]
USERS = [f"u{number}" for number in range(1, 600)]


@pytest.fixture
def train(tmp_path):
    stored = Store(tmp_path).model()

    def train(log, method=None, **job):
        recipe = Recipe(method or Svd(), threads=1)
        outcome = run_job(Job(log, recipe=recipe, force=True, **job), stored, REGISTRY)
        return stored.load(REGISTRY, outcome.version)

    return train


def median_cosine(before, after):
    return np.median(np.vecdot(unit(before), unit(after)))


@pytest.mark.parametrize(
    "method",
    [
        PluginChoice("spectral", {"dim": 32, "cut": 32, "item_damping": 0.3, "user_damping": 0.4}),
        PluginChoice("als", {"dim": 32, "regularisation": 0.1, "confidence": 5}),
        PluginChoice("auto", {"dim": 32}),
    ],
    ids=lambda method: method.name,
)
def test_a_retraining_on_nearly_the_same_log_keeps_the_vectors(train, method):
    first = train(log_of(*ROWS), method)
    second = train(log_of(*ROWS[20:], ("a newcomer", "i1", 1)), method)
    assert second.manifest.space == first.manifest.space
    before = first.recommender
    after = second.recommender
    assert median_cosine(before.item_vectors(ITEMS)[1], after.item_vectors(ITEMS)[1]) > 0.99
    assert median_cosine(before.user_vectors(USERS)[1], after.user_vectors(USERS)[1]) > 0.99
    assert median_cosine(before.user_tastes(USERS)[1], after.user_tastes(USERS)[1]) > 0.99


def test_the_space_lasts_until_a_retune_another_length_or_other_data(train):
    log = planted()
    spaces = [train(log).manifest.space, train(log).manifest.space]
    spaces.append(train(log, retune=True).manifest.space)
    spaces.append(train(log).manifest.space)
    spaces.append(train(log, Svd(dim=8)).manifest.space)
    shuffled = replace(log, item=np.random.default_rng(0).permutation(log.item))
    spaces.append(train(shuffled, Svd(dim=8)).manifest.space)
    assert [spaces.index(space) for space in spaces] == [0, 0, 2, 2, 4, 5]
