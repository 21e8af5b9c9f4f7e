import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pytest

from logs import log_of, planted, rows_of
from methods import Svd
from nearkin import Catalog, Checkpoint, StoreError, Vocabulary
from nearkin.jobs.job import Job, run_job
from nearkin.plugin.registry import Registry
from nearkin.plugin.run import quiet
from nearkin.store.store import Store
from nearkin.training.recipe import Recipe

REGISTRY = Registry()
LOG = planted()
SHUFFLED = replace(LOG, item=np.random.default_rng(0).permutation(LOG.item))
GROWN = log_of(*rows_of(LOG), ("a newcomer", "i1", 1), ("u1", "a new item", 1))


@pytest.fixture
def stored(tmp_path):
    return Store(tmp_path).model()


@pytest.fixture
def train(stored):
    def train(log=LOG, method=None, seed=0, progress=quiet, **job):
        recipe = Recipe(method or Svd(), seed=seed)
        return run_job(Job(log, recipe=recipe, **job), stored, REGISTRY, progress)

    return train


@dataclass(frozen=True)
class Watched(Svd):
    """Notes what each fit was given, leaves a checkpoint, and may stop in the refit."""

    fits: list = field(default_factory=list)
    stops: bool = False

    def fit(self, graph, run):
        self.fits.append((graph, run.warm, run.checkpoint.load()))
        run.checkpoint.save({"pairs": np.array(graph.matrix.nnz)})
        if self.stops and run.validation is None:
            raise KeyboardInterrupt
        return super().fit(graph, run)


def test_a_refused_version_is_kept_with_its_reasons_and_force_overrides(train, stored):
    train()
    refused = train(SHUFFLED)
    assert (refused.promoted, stored.live(), len(refused.reasons)) == (False, 1, 3)
    assert stored.manifest(2).objections == refused.reasons
    forced = train(SHUFFLED, force=True)
    assert (forced.promoted, stored.live(), forced.reasons) == (True, 3, ())


def test_a_weak_first_version_goes_live_with_a_warning(train):
    first = train(SHUFFLED)
    assert first.promoted
    assert "no better than" in first.manifest.warnings[0]


def test_a_damaged_live_version_is_replaced_but_not_by_a_weak_one(train, stored):
    train()
    (stored.folder / "versions/1/0.npy").write_bytes(b"")
    assert not train(SHUFFLED).promoted
    outcome = train(skip_unchanged=True)
    assert (outcome.promoted, outcome.version) == (True, 3)
    assert "Version 1 of the model default is damaged" in outcome.manifest.warnings[0]


def test_a_job_leaves_a_store_of_a_newer_format_alone(train, stored):
    train()
    (stored.folder / "versions/1/manifest.json").write_text('{"format": 99}')
    with pytest.raises(StoreError, match="Upgrade nearkin"):
        train()
    assert stored.versions() == [1]


def test_refused_versions_do_not_push_out_the_live_one(train, stored):
    for log in LOG, GROWN, SHUFFLED, SHUFFLED, SHUFFLED:
        train(log, keep=2)
    assert stored.versions() == [1, 2, 4, 5]


def test_a_run_is_skipped_only_when_nothing_has_changed(train):
    train()
    assert train(log_of(*reversed(rows_of(LOG))), skip_unchanged=True).skipped
    tea = Catalog(Vocabulary.encode(["i1"])[0], pa.table({"title": ["Tea"]}), partial=True)
    changes = [
        {"log": replace(LOG, weight=np.append(LOG.weight[1:], np.float32(2)))},
        {"method": Svd(dim=7)},
        {"seed": 1},
        {"items": tea},
        {"items": replace(tea, attributes=pa.table({"title": ["Milk"]}))},
    ]
    changed = {}
    for change in changes:
        changed |= change
        assert [train(**changed, skip_unchanged=True).skipped for _ in range(2)] == [False, True]


def test_a_skipped_run_repeats_a_refusal_and_respects_a_rollback(train, stored):
    train(), train(GROWN), stored.rollback()
    assert train(GROWN, skip_unchanged=True).skipped
    refused, again = train(SHUFFLED), train(SHUFFLED, skip_unchanged=True)
    assert (again.skipped, again.promoted, again.reasons) == (True, False, refused.reasons)
    assert train(GROWN, skip_unchanged=True).skipped
    assert (train(skip_unchanged=True).version, stored.live()) == (1, 1)


def test_a_version_that_a_killed_job_did_not_promote_is_no_reason_to_skip(train, stored, tmp_path):
    train()
    elsewhere = Store(tmp_path).model("other")
    run_job(Job(GROWN, recipe=Recipe(Svd())), elsewhere, REGISTRY)
    stored.add(elsewhere.load(REGISTRY), REGISTRY)
    assert (train(GROWN, skip_unchanged=True).skipped, stored.live()) == (False, 3)


def test_jobs_on_one_model_take_turns_and_do_not_hold_up_a_rollback(train, stored):
    train(), train()
    reading, waiting, rolled_back = (threading.Event() for _ in range(3))

    def first(stage, *_):
        reading.set()
        assert rolled_back.wait(60)

    def second(stage, *_):
        if stage.startswith("waiting for another job"):
            waiting.set()

    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(train, progress=first)]
        assert reading.wait(60)
        jobs.append(pool.submit(train, GROWN, progress=second))
        assert waiting.wait(60)
        stored.rollback()
        rolled_back.set()
    outcomes = [job.result() for job in jobs]
    assert [(o.version, o.manifest.review.against) for o in outcomes] == [(3, 1), (4, 3)]


def test_only_the_refit_starts_warm_and_its_rows_are_matched_by_id(train, stored):
    train()
    before, method = stored.load(REGISTRY).trained, Watched()
    train(GROWN, method)
    (_, validated, _), (graph, warm, _) = method.fits
    assert validated is None
    rows = dict(zip([*graph.users, *graph.items], warm.nodes, strict=True))
    assert [name for name, known in zip(rows, warm.known, strict=True) if not known] == [
        "a newcomer",
        "a new item",
    ]
    assert not warm.nodes[~warm.known].any()
    kept = [rows[name] for name in (*before.graph.users, *before.graph.items)]
    np.testing.assert_equal(np.array(kept), before.warm.nodes)
    np.testing.assert_equal(warm.shared, before.warm.shared)


def test_a_fit_starts_cold_when_asked_and_after_another_method(train):
    class Other(Watched):
        name = "other"

    train()
    for method, warm_start in (Watched(), False), (Other(), True):
        train(method=method, warm_start=warm_start)
        assert [warm for _, warm, _ in method.fits] == [None, None]


def test_each_stage_of_a_stopped_job_finds_its_own_checkpoint(train, stored):
    with pytest.raises(KeyboardInterrupt):
        train(method=Watched(stops=True))
    train(method=(resumed := Watched()))
    assert [found["pairs"] == graph.matrix.nnz for graph, _, found in resumed.fits] == [True, True]
    assert not (stored.folder / "checkpoints").exists()


@pytest.mark.parametrize(("log", "dim", "seed"), [(GROWN, 6, 0), (LOG, 7, 0), (LOG, 6, 1)])
def test_another_job_does_not_resume_from_them_and_clears_them(train, stored, log, dim, seed):
    with pytest.raises(KeyboardInterrupt):
        train(method=Watched(stops=True))
    with pytest.raises(KeyboardInterrupt):
        train(log, other := Watched(dim=dim, stops=True), seed)
    assert [found for _, _, found in other.fits] == [None, None]
    assert len(list(stored.folder.glob("checkpoints/*/*"))) == 2


def test_a_checkpoint_that_cannot_be_written_is_explained(tmp_path):
    with pytest.raises(StoreError, match="Cannot write a checkpoint"):
        Checkpoint(tmp_path / "gone" / "fit.npz").save({})


def test_exported_vectors_stay_put_over_versions_and_give_the_same_scores(train, stored):
    for seed, log in enumerate([LOG, GROWN, GROWN]):
        train(log, seed=seed)
    first, last = (stored.load(REGISTRY, version).recommender for version in (1, 3))
    keys = [version.item_vectors(list(LOG.items))[1] for version in (first, last)]
    queries = [version.user_vectors(list(LOG.users))[1] for version in (first, last)]
    np.testing.assert_allclose(*keys, atol=0.01)
    np.testing.assert_allclose(*queries, atol=0.05)
    assert not np.allclose(keys[1][-1], last.trained.score.match.keys[-1], atol=0.05)
    _, vectors, bias = last.item_vectors(["i3", "i4"])
    scores = last.score("u3", ["i3", "i4"]).scores
    np.testing.assert_allclose(vectors @ last.user_vectors(["u3"])[1][0] + bias, scores, atol=1e-5)


def test_a_review_says_how_far_the_lists_moved(train, stored):
    train()
    assert train().manifest.review.moved == 0
    review = train(method=Svd(dim=8)).manifest.review
    old, new = (stored.load(REGISTRY, version) for version in (2, 3))
    changed = [set(new.recommend(u).items) - set(old.recommend(u).items) for u in LOG.users]
    assert review.moved == pytest.approx(np.mean([len(items) / 10 for items in changed]))
    assert (review.against, review.aligned) == (2, False)
