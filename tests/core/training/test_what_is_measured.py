"""The model and the lists that training measures are those that are served."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

import nearkin
from logs import START, planted, routes
from nearkin.evaluation.lists import model_lists
from nearkin.manifest import PROTOCOL
from nearkin.pipeline.recommender import Recommender
from nearkin.plugin.registry import Registry
from nearkin.plugin.run import quiet
from nearkin.query.request import Request
from nearkin.training.holdout import hold_out
from nearkin.training.prior_work import FROM_SCRATCH
from nearkin.training.recipe import PluginChoice, Recipe
from nearkin.training.tuning import Tuner

STORES = Path(__file__).parents[2] / "release" / "stores"


def views_and_purchases():
    """Each user keeps viewing a few items, and buys half of them again and again."""
    rng = np.random.default_rng(0)
    rows = []
    for user in range(150):
        own = rng.choice(np.arange(user % 4, 80, 4), 8, replace=False)
        for time in rng.integers(START, START + 90 * 86_400, 30):
            place = rng.integers(len(own))
            is_bought = place < 4 and rng.random() < 0.5
            rows.append((f"u{user}", f"i{own[place]}", "purchase" if is_bought else "view", time))
    return pd.DataFrame(rows, columns=["user", "item", "type", "time"])


def test_with_a_goal_the_evaluated_lists_are_the_served_ones():
    log = nearkin.read(views_and_purchases(), goal="purchase")
    holdout = hold_out(log)
    recipe = Recipe(method=PluginChoice("als", {"dim": 8}), threads=1)
    tuner = Tuner(holdout, recipe, Registry(), FROM_SCRATCH, quiet)
    model = tuner.tune(recipe.embedder(Registry())).model
    recommender = Recommender.of(model)
    users = [model.graph.users[row] for row in holdout.measuring.users]
    served = {tuple(one.items) for one in recommender.recommend(list(map(Request, users)))}
    evaluated = model_lists(model, holdout.measuring, 10).items
    assert len(evaluated) > 20
    assert {tuple(recommender.items.ids(rows)) for rows in evaluated} <= served


def test_a_ranker_that_is_dropped_leaves_the_best_model_without_one(monkeypatch):
    log = planted(400, 200, timed=True)
    plain = nearkin.train(log, ranker=False, threads=1)
    monkeypatch.setattr("nearkin.training.tuning.fit_ranker", lambda *_: None)
    dropped = nearkin.train(log, threads=1)
    assert dropped.trained.ranker is None
    assert dropped.manifest.options == plain.manifest.options
    assert dropped.recommend("u1") == plain.recommend("u1")


def test_the_first_retrain_after_an_upgrade_is_not_refused_for_the_new_protocol(tmp_path):
    """The stored version was trained on this log and table, by an earlier release."""
    shutil.unpack_archive(STORES / "format-2.zip", tmp_path)
    old = nearkin.load(tmp_path, "ranked").manifest.metrics
    assert old.protocol != PROTOCOL
    names = [f"i{number}" for number in range(130)]
    columns = {"item": names, "price": range(130), "title": [f"line {n // 5}" for n in range(130)]}
    options = {"items": pa.table(columns), "dim": 4, "include_seen": True, "threads": 1}
    version = nearkin.save(nearkin.train(routes(300, 120, 8), **options), tmp_path, "ranked")
    live = nearkin.load(tmp_path, "ranked").manifest
    assert (live.review.against, live.metrics.protocol) == (version - 1, PROTOCOL)
