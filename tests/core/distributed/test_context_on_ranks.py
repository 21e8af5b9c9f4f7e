"""Ranks that each hold some users' events agree with one process on what a context means."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

import nearkin
from logs import routes
from nearkin.activity.of_log import counters_after, latest_stream
from nearkin.data.sharding import share_of
from nearkin.plugin.registry import Registry
from nearkin.ranks import ALONE
from nearkin.shelves.contexts import Contexts
from nearkin.training.recipe import PluginChoice, Recipe
from nearkin.training.train import train_model
from news import clicks
from ranks import on_ranks


def test_every_rank_counts_the_contexts_of_one_process():
    """One reader has a value of their own, which only one rank meets."""
    rows = clicks(until=6)
    devices = np.where(rows.index % 3, "phone", "desktop")
    rows = rows.assign(device=np.where(rows.user == rows.user.iloc[-1], "watch", devices))
    log = nearkin.read(rows, context="device")

    def counted(ranks):
        share = share_of(log, ranks).aligned()
        contexts = Contexts.fit(share, share)
        counters = counters_after(latest_stream(share).coded(contexts), len(share.items))
        items = np.arange(len(share.items))
        lifts = []
        for device in "phone", "desktop", "watch":
            context = contexts.resolve({"device": device})
            lifts += [context.stored_lifts(items)]
            lifts += [counters.context_lifts(items, items, context.live_codes)]
        return np.vstack(lifts)

    alone = counted(ALONE)
    assert (alone != 1).any(axis=1).all()
    for own in on_ranks(3, counted):
        np.testing.assert_allclose(own, alone, rtol=1e-5)


def test_a_ranker_on_ranks_learns_from_each_steps_context():
    """A step's country tells which tenth of the items it takes, and nothing else does."""
    log = routes(400, 100, 8)
    items = np.random.default_rng(0).integers(len(log.items), size=len(log), dtype=np.int32)
    log = replace(log, item=items).with_context({"country": pa.array(items % 10).cast("string")})
    method = PluginChoice("spectral", {"dim": 8, "sparse_weight": 0.5})

    def work(ranks):
        recipe = Recipe(method=method, ranker=True, ranks=ranks, threads=1)
        return train_model(share_of(log, ranks), recipe, Registry())

    first, second = on_ranks(2, work)
    assert first.manifest.figures == second.manifest.figures
    assert first.manifest.figures["ranker.context"] > 0.5
    quality = first.manifest.metrics
    assert quality.model["ndcg@20"] > 3 * quality.popularity["ndcg@20"]
