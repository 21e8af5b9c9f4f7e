"""What a retraining job does after an outage, a broken table, a rollback, a deletion or a bot."""

import shutil
from dataclasses import dataclass, field

import numpy as np
import pytest

from logs import log_of, planted, rows_of
from methods import Svd
from nearkin.data.updates import Event, ItemChange
from nearkin.errors import ConflictError, UnavailableError
from nearkin.jobs.job import Job, run_job
from nearkin.plugin.registry import Registry
from nearkin.store.erasure import erase_deleted_users
from nearkin.store.store import Store
from nearkin.store.with_log import open_log
from nearkin.training.recipe import PluginChoice, Recipe

REGISTRY = Registry()
LOG = planted(timed=True)
A_THIRD = LOG.select(np.arange(len(LOG)) < len(LOG) / 3)
NEXT_EXPORT = log_of(*rows_of(LOG)[10:])
POPULAR = PluginChoice("popular")


@pytest.fixture
def stored(tmp_path):
    return Store(tmp_path / "store").model()


@pytest.fixture
def events(stored):
    with open_log(stored) as log:
        yield log


def train(stored, log=LOG, method=None, seed=0, **job):
    return run_job(Job(log, recipe=Recipe(method or Svd(), seed=seed), **job), stored, REGISTRY)


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_an_outage_of_the_live_versions_files_fails_the_job(bucket, tmp_path):
    stored = Store(bucket.url).model()
    job = {"method": POPULAR, "events": f"sqlite:///{tmp_path}/events.sqlite"}
    train(stored, **job)
    shutil.rmtree(stored.folder / "versions", ignore_errors=True)
    files = f"/versions/{stored.state().versions[1]}/".encode()

    def cut_the_arrays(request):
        line = request.partition(b"\r\n")[0]
        return None if files in line and b".npy" in line else request

    bucket.relay.request = cut_the_arrays
    with pytest.raises(UnavailableError):
        train(stored, A_THIRD, **job)
    assert stored.live() == 1


def test_a_cut_export_is_refused_though_the_live_version_is_damaged(stored):
    train(stored, method=POPULAR)
    flip_a_byte(stored.folder / "versions/1/0.npy")
    [reason] = train(stored, A_THIRD, POPULAR).reasons
    assert "events from 4,500 to 1,500" in reason
    assert train(stored, method=POPULAR).promoted


def test_nothing_goes_live_unasked_if_the_live_manifest_is_damaged(stored):
    train(stored, method=POPULAR)
    flip_a_byte(stored.folder / "versions/1/manifest.json")
    [reason] = train(stored, A_THIRD, POPULAR).reasons
    assert "cannot be compared with version 1" in reason
    assert train(stored, method=POPULAR, force=True).promoted


def items_table(path, header="item,title,price,offer", row="i{0},Tea {0},{0}.5,", offers=20):
    rows = (row.format(number) + "half price" * (number < offers) for number in range(120))
    path.write_text("\n".join([header, *rows]))
    return path


@pytest.mark.parametrize(
    ("broken", "lost"),
    [
        ({"row": "i{0},Tea {0},,"}, "price is missing or blank"),
        ({"header": "item,title,cost,offer"}, "price is missing or blank"),
        ({"row": "i{0},,{0}.5,"}, "title is missing or blank"),
        ({"row": "i{0},Tea {0},on request,"}, "price no longer holds numbers"),
        (None, "title is missing or blank"),
    ],
)
def test_a_version_that_has_lost_an_attribute_is_refused(stored, tmp_path, broken, lost):
    train(stored, method=POPULAR, items=items_table(tmp_path / "items.csv"))
    items = broken and items_table(tmp_path / "items.csv", **broken)
    [reason] = train(stored, method=POPULAR, items=items).reasons
    assert lost in reason


def test_a_usual_attribute_may_not_go_mostly_blank_but_a_rare_one_may(stored, tmp_path):
    def train_with(offers):
        return train(stored, method=POPULAR, items=items_table(tmp_path / "i.csv", offers=offers))

    assert [train_with(offers).promoted for offers in (20, 2, 120)] == [True] * 3
    assert "offer is blank for 90% of the items" in train_with(12).reasons[0]


def test_an_upsert_is_a_change_unless_it_repeats_the_last(stored, events):
    train(stored)
    skipped = []
    for title in "Tea", "Tea", "Milk":
        events.upsert([ItemChange("i1", {"title": title})])
        skipped.append(train(stored, skip_unchanged=True).skipped)
    assert skipped == [False, True, False]


@pytest.fixture
def rolled_back(stored, events):
    """Version 2, of `NEXT_EXPORT`, was rolled back, and an event has come since."""
    train(stored)
    assert train(stored, NEXT_EXPORT).promoted
    stored.rollback()
    events.record([Event("u1", "i2")])
    return stored


def test_a_rollback_outlasts_recorded_events(rolled_back):
    assert train(rolled_back, NEXT_EXPORT, skip_unchanged=True).skipped
    [reason] = train(rolled_back, NEXT_EXPORT).reasons
    assert "Version 2 was rolled back" in reason
    assert rolled_back.live() == 1


def test_a_rollback_outlasts_the_version_that_was_rolled_back(rolled_back):
    for _ in range(3):
        assert not train(rolled_back, NEXT_EXPORT, keep=1).promoted
    assert rolled_back.versions() == [1, 5]


@pytest.mark.parametrize("change", [{"log": log_of(*rows_of(LOG)[20:])}, {"seed": 1}])
def test_another_export_or_setting_ends_a_rollback(rolled_back, change):
    outcome = train(rolled_back, **{"log": NEXT_EXPORT, **change}, skip_unchanged=True)
    assert (outcome.skipped, rolled_back.live()) == (False, 3)


def test_a_rollback_while_a_job_stores_its_version_holds(stored):
    train(stored)
    train(stored, NEXT_EXPORT)
    job = Job(NEXT_EXPORT, recipe=Recipe(Svd()))
    with pytest.raises(ConflictError, match="version 1 has gone live since"):
        run_job(job, stored, REGISTRY, on_stored=lambda version: stored.rollback())
    assert stored.live() == 1


def test_a_promotion_ends_a_rollback(rolled_back):
    rolled_back.promote(2)
    train(rolled_back, NEXT_EXPORT, skip_unchanged=True)
    assert rolled_back.live() == 3


def test_a_deletion_is_trained_on_during_a_rollback_and_does_not_end_it(rolled_back, events):
    events.delete_user("u7")
    outcome = train(rolled_back, NEXT_EXPORT, skip_unchanged=True)
    assert (outcome.skipped, outcome.promoted) == (False, False)
    assert train(rolled_back, NEXT_EXPORT, skip_unchanged=True).skipped


def test_a_rollback_outlasts_the_erasure_of_every_version_that_it_concerns(rolled_back, events):
    events.delete_user("u7")
    assert erase_deleted_users(rolled_back, events, REGISTRY).removed == [2]
    assert not train(rolled_back, NEXT_EXPORT, skip_unchanged=True).promoted
    assert rolled_back.live() == 1


def test_the_training_after_a_deletion_is_not_skipped_though_its_data_is_the_same(stored, events):
    train(stored)
    for _ in range(2):
        events.delete_user("one who is not in the export")
        assert [train(stored, skip_unchanged=True).skipped for _ in range(2)] == [False, True]


@dataclass(frozen=True)
class Warmed(Svd):
    starts: list = field(default_factory=list)

    def fit(self, graph, run):
        if run.warm is not None:
            self.starts.append((graph, run.warm))
        return super().fit(graph, run)


def test_a_deleted_user_who_comes_back_does_not_start_from_their_old_vectors(stored, events):
    train(stored)
    events.delete_user("u7")
    events.record([Event("u7", "i2")])
    method = Warmed()
    train(stored, method=method)
    [(graph, warm)] = method.starts
    row = graph.users.row("u7")
    assert np.flatnonzero(~warm.known).tolist() == [row]
    assert not warm.nodes[row].any()


def test_what_deleted_users_had_is_not_missed(stored, events):
    train(stored, method=POPULAR)
    for number in range(180):
        events.delete_user(f"u{number}")
    assert train(stored, method=POPULAR).reasons == ()


@pytest.mark.parametrize("items", [2, 120, 50_000])
def test_a_bot_changes_little_and_the_version_without_it_goes_live(stored, events, items):
    method = PluginChoice("spectral")
    clean = train(stored, method=method).manifest
    for start in range(0, 50_000, 1000):
        events.record([Event("bot", f"i{n % items}") for n in range(start, start + 1000)])
    with_bot = train(stored, method=method).manifest
    assert with_bot.metrics.users == clean.metrics.users
    assert with_bot.metrics.model == pytest.approx(clean.metrics.model, rel=0.02)
    assert with_bot.review.moved < 0.1
    assert any("far more events than the others" in warning for warning in with_bot.warnings)
    assert stored.live() == 2
    events.delete_user("bot")
    assert train(stored, method=method).reasons == ()


def test_a_heavy_user_is_not_offered_what_they_had_before_their_latest_events(stored):
    early = [("heavy", f"i{number}", 1, LOG.time.min()) for number in range(100)]
    late = [("heavy", "i100", 1, LOG.time.max() - second) for second in range(300)]
    train(stored, log_of(*rows_of(LOG), *early, *late), POPULAR)
    offered = stored.load(REGISTRY).recommend("heavy", k=120).items
    assert set(offered) == {f"i{number}" for number in range(101, 120)}
