"""A job on ranks that each hold their own users, set against the same job alone."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import nearkin
from logs import planted
from nearkin import InputError, Interactions, ReadOptions, SignalMaker, Transform, machine
from nearkin.data import splits
from nearkin.data.graph import Graph
from nearkin.data.histories import COLUMNS
from nearkin.data.sharding import gathered, share_of
from nearkin.data.timeline import stray_times
from nearkin.data.updates import Event
from nearkin.distributed import assembly
from nearkin.distributed.live import load_live
from nearkin.distributed.reading import load_share
from nearkin.export import lists
from nearkin.jobs.job import Job, assist_job, run_job
from nearkin.plugin.registry import Registry
from nearkin.plugin.run import Run, quiet
from nearkin.query.request import Request
from nearkin.reading.load import load
from nearkin.reading.summary import summarise
from nearkin.scoring.quantized import Int8Matrix
from nearkin.store.store import Store
from nearkin.store.with_log import open_log
from nearkin.training import indexing, quantizing
from nearkin.training.recipe import PluginChoice, Recipe
from ranks import on_ranks

REGISTRY, DAY = Registry(), 86_400
READING = ReadOptions(segment="country", event_effect={"dislike": "dislike"})
FIXED = {"dim": 8, "sparse_weight": 1, "trend": 0.5, "history_days": 30, "cut": 6, "leverage": 0.5}
FIXED |= {"user_damping": 0.4, "item_damping": 0.3, "weight_power": 0, "sharpness": 2}
FIXED |= {"popularity": 0, "history_power": 0, "trend_days": 14}


@pytest.fixture(scope="module")
def shop():
    """Baskets of three, in which an item often brings the next; with guests, types and dislikes."""
    rng, rows, due = np.random.default_rng(0), [], {}
    for basket in range(4000):
        user, time = rng.integers(500), 1.7e9 + 3600 * basket
        item = due.get(user, 6 * rng.integers(80) + user % 6)
        for _ in range(3):
            kind = rng.choice(["view", "buy", "dislike"], p=[0.6, 0.39, 0.01])
            name = f"u{user}" if basket % 50 else None
            rows.append((name, f"i{item}", time, f"B{basket}", kind, "ab"[user % 2]))
            due[user] = item = (item + 6 * (7 if rng.random() < 0.7 else rng.integers(80))) % 480
    frame = pd.DataFrame(rows, columns=["user", "item", "time", "invoice", "event", "country"])
    return frame.drop_duplicates(["invoice", "item"]).sample(frac=1, random_state=0)


def as_files(frame, folder, count=5):
    folder.mkdir()
    for n in range(count):
        frame[n::count].to_csv(folder / f"part-{n}.csv", index=False)
    return folder


def trained(job, store, size):
    def work(ranks):
        own = replace(job, recipe=replace(job.recipe, ranks=ranks, threads=1))
        if ranks.rank:
            return assist_job(own, REGISTRY)
        return run_job(own, Store(store).model(), REGISTRY)

    outcome = on_ranks(size, work)[0]
    return outcome, Store(store).model().load(REGISTRY, outcome.version)


def shares_of(data, size, options=READING):
    return on_ranks(size, lambda ranks: load_share(data, options, REGISTRY, ranks, quiet))


def events_of(*logs):
    return sorted(
        (log.users[user], log.items[item], time)
        for log in logs
        for user, item, time in zip(log.user, log.item, log.time, strict=True)
    )


def assert_same_users(ours, alone):
    assert (ours.graph.users, ours.graph.items) == (alone.graph.users, alone.graph.items)
    assert (ours.feedback.users, ours.feedback.items) == (
        alone.feedback.users,
        alone.feedback.items,
    )
    for part in lambda s: s.graph.pairs, lambda s: s.events, lambda s: s.feedback.events:
        for name in "starts", *COLUMNS:
            np.testing.assert_array_equal(getattr(part(ours), name), getattr(part(alone), name))


@pytest.mark.parametrize("form", ["files", "row groups", "bucket"])
def test_each_rank_reads_a_part_and_ends_with_whole_users(shop, tmp_path, form, request):
    data = as_files(shop, tmp_path / "log")
    if form == "row groups":
        shop.to_parquet(data := tmp_path / "log.parquet", row_group_size=1000)
    whole = load(data, READING, REGISTRY)
    if form == "bucket":
        bucket = request.getfixturevalue("bucket")
        for path in data.iterdir():
            bucket.objects.put(f"log/{path.name}", path.read_bytes())
        data = f"{bucket.url}/log"

    def work(ranks):
        reading = load_share(data, READING, REGISTRY, ranks, quiet)
        return reading.interactions, summarise(reading)

    logs, summaries = zip(*on_ranks(3, work), strict=True)
    assert summaries[0] == replace(summarise(whole), origin=str(data))
    assert sum(len(log.users) for log in logs) == len(whole.interactions.users)
    for part in lambda log: log, lambda log: log.marks, lambda log: log.anonymous:
        assert events_of(*map(part, logs)) == events_of(part(whole.interactions))
    for log in logs:
        assert 0.28 < len(log) / len(whole.interactions) < 0.39
        assert log.weighting == whole.interactions.weighting
        order = np.argsort(log.time)  # B9 comes before B10
        assert (np.sign(np.diff(log.basket[order])) == np.sign(np.diff(log.time[order]))).all()


def test_what_cannot_be_read_in_parts_is_read_whole_by_rank_0_with_a_warning(shop, tmp_path):
    folder = as_files(shop, tmp_path / "log", 2)
    other, short = as_files(shop[:99], tmp_path / "other", 2), as_files(shop, tmp_path / "short", 2)
    shop[1::2].to_csv(short / "part-1.csv", index=False, header=False)
    for places, reason in (
        ([folder / "part-0.csv"] * 2, "too few parts. Give at least 2 files"),
        ([folder, tmp_path / "absent"], "Rank 1 could not read a part: There is no file"),
        ([folder, other], "The ranks see different files"),
        ([short, short], "Rank 0 alone reads"),
        ([shop, shop], "in one piece"),
    ):
        shares = on_ranks(
            2, lambda r, at=places: load_share(at[r.rank], READING, REGISTRY, r, quiet)
        )
        assert reason in shares[0].warnings[0]
        whole = load(places[0], READING, REGISTRY).interactions
        assert events_of(*(share.interactions for share in shares)) == events_of(whole)


def test_a_log_that_one_process_has_no_room_for_trains_on_four(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "available_memory", lambda: 400_000)
    recipe = Recipe(method=PluginChoice("spectral", FIXED | {"neighbours": 2}))
    job = Job(as_files(shop, tmp_path / "log", 4), READING, recipe=recipe)
    for data, work in (
        (job.data, "Reading the"),
        (load(shop, READING, REGISTRY).interactions, "Training on"),
    ):
        with pytest.raises(InputError, match=f"{work} .* would need"):
            trained(replace(job, data=data), tmp_path / "store", 1)
    assert trained(job, tmp_path / "store", 4)[0].promoted


def test_too_few_users_are_refused(shop):
    with pytest.raises(InputError, match="too few users to share among 3 ranks"):
        shares_of(shop[shop.user == "u1"], 3)


def test_ranks_have_the_clock_and_the_split_of_one_process():
    log = planted(3000, timed=True)
    times = log.time + 90 * DAY * (log.time > np.median(log.time))
    times[:2] = 1e8, 4e9
    log = replace(log, time=times)

    def work(ranks):
        share = share_of(log, ranks)
        timed = share.on_timeline()
        return stray_times(share.time, ranks), timed, timed.select(splits.by_time(timed, 0.1))

    warnings, timed, later = zip(*on_ranks(3, work), strict=True)
    assert set(warnings) == {stray_times(times)} != {None}
    assert events_of(*timed) == events_of(alone := log.on_timeline()) != events_of(log)
    assert events_of(*later) == events_of(alone.select(splits.by_time(alone, 0.1)))


def test_signals_are_sums_over_the_users_of_all_ranks(shop):
    log = load(shop, READING, REGISTRY).interactions

    def signals(ranks):
        graph, run = Graph.of(share_of(log, ranks)), Run(threads=1, ranks=ranks)
        made = (maker().make(graph, run) for maker in REGISTRY.signals if not maker.for_repeats)
        return {name: signal for some in made for name, signal in some.items()}

    (alone,), (ours, *_) = on_ranks(1, signals), on_ranks(3, signals)
    assert ours.keys() == alone.keys() > {"trend", "follows", "baskets", "shared-users"}
    for name in alone.keys() - {"two-hops"}:  # whose first hop is cut among equal entries
        both = (
            s[name].toarray() if sparse.issparse(s[name]) else s[name].facts for s in (ours, alone)
        )
        np.testing.assert_allclose(*both, rtol=1e-3, atol=1e-5)


def test_a_signal_that_would_count_one_ranks_users_is_refused(monkeypatch):
    class Unaware(SignalMaker):
        name = topic = "unaware"
        make = None

    def check(**options):
        on_ranks(
            2,
            lambda ranks: Recipe(method=PluginChoice("auto", options), ranks=ranks).check(REGISTRY),
        )

    monkeypatch.setitem(REGISTRY.signals.offers, Unaware.name, Unaware)
    check(without="unaware")
    with pytest.raises(InputError, match="--set without=unaware"):
        check()


@dataclass(frozen=True)
class BestSellers(Transform):
    """Knows nothing of ranks."""

    name = "best-sellers"

    def apply(self, log: Interactions) -> Interactions:
        return log.select(np.isin(log.item, np.argsort(-np.bincount(log.item), stable=True)[:40]))


@pytest.mark.parametrize(
    "step", [("min-counts", {"item": 15, "user": 9}), ("window", {"days": 30}), ("decay", {}), None]
)
def test_a_transform_does_what_it_does_to_the_whole_log(shop, step, monkeypatch):
    monkeypatch.setitem(REGISTRY.transforms.offers, BestSellers.name, BestSellers)
    log = load(shop, READING, REGISTRY).interactions
    recipe = Recipe(transforms=(PluginChoice(*step or [BestSellers.name]),))

    def work(ranks):
        share = share_of(log.plus(log.marks), ranks)
        return gathered(recipe.transformed(replace(share, marks=None).marks_apart(), REGISTRY))

    ours, alone = on_ranks(3, work)[0], recipe.transformed(log, REGISTRY)
    assert events_of(ours) == events_of(alone)
    assert len(ours) < len(log) or ours.weighting != log.weighting
    assert (ours.weighting, ours.items) == (alone.weighting, alone.items)


def test_a_version_from_shares_is_that_of_one_process(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(assembly, "_USERS_AT_ONCE", 100)
    job = Job(
        as_files(shop, tmp_path / "log"),
        READING,
        recipe=Recipe(method=PluginChoice("spectral", FIXED)),
    )
    models = []
    for size in 3, 1:
        stored = Store(tmp_path / str(size)).model()
        trained(job, tmp_path / str(size), size)
        with open_log(stored) as events:
            events.record([Event(user, "i7", time=1.7145e9) for user in ("u1", "u2", "newcomer")])
            events.delete_user("u3")
        outcome, model = trained(job, tmp_path / str(size), size)
        assert (outcome.version, outcome.promoted) == (2, True)
        models.append(model)
    ours, alone = (model.trained for model in models)
    assert ("newcomer" in ours.graph.users, "u3" in ours.graph.users) == (True, False)
    assert_same_users(ours, alone)
    assert models[0].manifest.data.pairs == models[1].manifest.data.pairs
    assert models[0].manifest.review.moved == pytest.approx(model.manifest.review.moved, abs=0.01)
    scores = alone.scores(users := np.arange(500))
    np.testing.assert_allclose(ours.scores(users), scores, atol=1e-3 * scores.max())
    np.testing.assert_allclose(ours.shelves.sales.counts, alone.shelves.sales.counts, rtol=0.02)
    np.testing.assert_allclose(
        *(s.contexts.columns[0].users.toarray() for s in (ours, alone)), 1e-5
    )
    np.testing.assert_allclose(*(s.shelves.together.staples for s in (ours, alone)), 1e-4)
    np.testing.assert_allclose(*(s.shelves.repurchase.weights for s in (ours, alone)), atol=1e-4)
    spread = (np.linalg.norm(s.item_fold_in.weights) for s in (ours, alone))
    assert next(spread) == pytest.approx(next(spread), rel=0.01)


def test_ranks_write_the_lists_of_one_process_from_one_store(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(lists, "_BATCH_ROWS", 1000)
    for name, frame in ("store", shop), ("other", shop[:999]):
        trained(
            Job(frame, READING, recipe=Recipe(method=PluginChoice("spectral", FIXED))),
            tmp_path / name,
            1,
        )
    with open_log(Store(tmp_path / "store").model()) as events:
        events.record([Event(user, "i7") for user in ("u1", "u2", "u99", "newcomer")])
        events.delete_user("u3")

    def written(*stores):
        def work(ranks):
            stored = Store(tmp_path / stores[ranks.rank]).model()
            recommender = load_live(stored, REGISTRY, None, ranks)[0].recommender
            users, path = recommender.state.user_ids(), tmp_path / f"{ranks.rank}.parquet"
            lists.write_recommendations(path, recommender, users, Request(), quiet, 1, ranks)

        on_ranks(len(stores), work)
        (path,) = tmp_path.glob("*.parquet")
        return pd.read_parquet(path)

    pd.testing.assert_frame_equal(ours := written(*["store"] * 3), written("store"))
    assert {"newcomer", "u3"} & set(ours.user) == {"newcomer"}
    with pytest.raises(InputError, match="different stores"):
        written("store", "other")


def test_shares_of_a_small_version_are_narrowed_alike(shop, tmp_path, monkeypatch):
    for module in quantizing, indexing:
        monkeypatch.setattr(module, "QUICK_SCAN", 1)
    monkeypatch.setattr(quantizing, "_KEPT", 0)
    recipe = Recipe(method=PluginChoice("spectral", FIXED), index=PluginChoice("hnsw"))
    job = Job(as_files(shop, tmp_path / "log"), READING, recipe=recipe)
    scores = trained(job, tmp_path / "one", 1)[1].trained.scores(users := np.arange(500))
    for width in 0, 8:
        monkeypatch.setattr(quantizing, "_same", lambda these, those, width=width: not width)
        ours = trained(job, tmp_path / str(width), 2)[1].trained
        assert isinstance(queries := ours.score.match.queries, Int8Matrix)
        assert queries.shape == (500, width)
        np.testing.assert_allclose(ours.scores(users), scores, atol=0.05 * scores.max())


def test_the_default_learns_its_ranker_on_ranks_as_it_does_alone(shop, tmp_path):
    items = pd.DataFrame({"item": [f"i{n}" for n in range(480)]})
    items = items.assign(title=[f"kind{n % 6} thing{n}" for n in range(480)])
    job = Job(as_files(shop, tmp_path / "log"), READING, items)
    (outcome, ours), (_, alone) = (trained(job, tmp_path / str(size), size) for size in (2, 1))
    assert outcome.promoted
    assert ours.trained.plan.ranker.tables == alone.trained.plan.ranker.tables
    assert_same_users(ours.trained, alone.trained)
    two, one = ours.manifest.metrics, alone.manifest.metrics
    assert (two.split, two.replayed) == (one.split, one.replayed) == ("time", True)
    assert two.lead == pytest.approx(one.lead, abs=3 * one.lead_error)
    gains = (model.manifest.figures["ranker_gain"] for model in (ours, alone))
    assert next(gains) > next(gains) / 2 > 0
    assert len(nearkin.load(tmp_path / "2").recommend("u1")) == 10
    assert trained(replace(job, skip_unchanged=False), tmp_path / "2", 2)[0].promoted


def test_a_summary_is_of_the_whole_log_though_a_rank_has_no_event(shop):
    whole = load(shop, READING, REGISTRY)
    log = whole.interactions
    nothing = replace(log.select(np.zeros(len(log), bool)), anonymous=None, marks=None)

    def work(ranks):
        own = replace(nothing if ranks.rank else log, ranks=ranks).aligned()
        return summarise(replace(whole, interactions=own))

    expected = summarise(whole)
    for summary in on_ranks(2, work):
        assert summary.used == expected.used
        assert (summary.first, summary.last) == (expected.first, expected.last)
