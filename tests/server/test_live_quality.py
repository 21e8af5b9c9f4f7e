"""`nearkin evaluate --live` and its metrics, set against what a real server answered."""

import json
import subprocess

import numpy as np
import pandas as pd
import pytest

import nearkin
from logs import planted
from nearkin.cli.app import main
from nearkin.data.updates import Event
from nearkin.store.store import Store
from nearkin.store.with_log import open_log
from nearkin_proto.messages import event, item
from nearkin_server.monitoring import quality
from servers import eventually, ids, publish, serve_program, serving, trained
from web import fetch, scrape

START = 1_700_000_000


@pytest.fixture
def evaluate(store, capsys):
    def evaluate(*flags, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main(["evaluate", "--store", str(store), *map(str, flags)])
        out, err = capsys.readouterr()
        assert ended.value.code == status, err
        if status:
            return err
        return json.loads(out) if "--json" in flags else out

    return evaluate


def record(store, events):
    with open_log(Store(store).model()) as log:
        log.record(events)


def by_taste(users, prefix="new"):
    """New users with the tastes of `planted`, each taking six items, a second apart."""
    log = planted(users=users, events=6, seed=5)
    pairs = enumerate(zip(log.user, log.item, strict=True))
    return [Event(prefix + log.users[u], log.items[i], time=START + n) for n, (u, i) in pairs]


def ndcg(report, method="model"):
    [result] = [result for result in report["results"] if result["method"] == method]
    return result["metrics"]["ndcg@10"]


class Visits:
    """Asks a server for a list before each step, and keeps its NDCG@10."""

    def __init__(self, client):
        self.client = client
        self.gains = []

    def step(self, user, items, context):
        listed = ids(self.client.recommend(user, context=context))
        found = sum(1 / np.log2(rank + 2) for rank, one in enumerate(listed) if one in items)
        self.gains.append(found / sum(1 / np.log2(rank + 2) for rank in range(len(items))))
        self.record(user, items, context=context)

    def record(self, user, items, **details):
        self.client.record_events([event(user, one, **details) for one in items])


def clicks():
    """The device decides the half of the items."""
    rng = np.random.default_rng(0)
    rows = []
    for user in range(600):
        for step in range(5):
            device = rng.choice(["phone", "desktop"])
            time = START + 60 * user + 40_000 * step
            rows.append((f"u{user}", f"{device}{rng.integers(25)}", time, device))
    return pd.DataFrame(rows, columns=["user", "item", "time", "device"])


def test_the_figure_is_that_of_asking_a_server_before_each_event(store, evaluate):
    rows = clicks()
    model = nearkin.train(nearkin.read(rows, context="device"), "popular", ranker=True, threads=1)
    assert model.trained.ranker.features.is_live
    nearkin.save(model, store, force=True)
    had = rows.groupby("user").item.apply(set).to_dict()
    rng = np.random.default_rng(1)
    with serving(store) as client:
        visits = Visits(client)
        client.delete_user("u1")
        had["u1"] = set()
        client.upsert_items([item("phone25")])
        for turn in range(150):
            user = f"u{rng.choice([rng.integers(20), 1000 + rng.integers(20)])}"
            own = had.setdefault(user, set())
            device = rng.choice(["phone", "desktop"])
            unseen = sorted({f"{device}{number}" for number in range(15, 30)} - own)
            items = set(rng.choice(unseen, 2 if turn % 10 == 0 else 1, replace=False))
            visits.step(user, items, {"device": device})
            own |= items
            if turn % 7 == 0:
                visits.record(user, sorted(own)[:1])  # a repeat, which is no case
            if turn % 11 == 0:
                visits.record(user, ids(client.recommend(user, 1)), effect="dislike")
            if turn == 60:
                client.upsert_items([item(f"phone{n}", hidden=True) for n in range(3)])
    report = evaluate("--live", "--json")
    assert report["cases"] == 150
    assert ndcg(report) == pytest.approx(np.mean(visits.gains))
    assert np.count_nonzero(visits.gains) > 15


def test_a_model_that_knows_the_tastes_beats_the_plain_lists(store, evaluate):
    record(store, by_taste(100))
    report = evaluate("--live", "--json")
    assert report["verdict"] == 'The model beats "popularity" and "clicked lately".'
    assert (report["version"], report["events"], report["users"]) == (1, 600, 100)
    low, high = report["results"][0]["intervals"]["ndcg@10"]
    assert ndcg(report, "popularity") < low < ndcg(report) < high
    periods = report["periods"]
    assert [(one["start"], one["cases"]) for one in periods] == [
        (START + first, 100) for first in range(0, 600, 100)
    ]
    assert np.mean([one["figures"]["model"] for one in periods]) == pytest.approx(ndcg(report))
    text = evaluate("--live")
    assert f"{100 * ndcg(report):.2f}" in text
    assert text.endswith(report["verdict"] + "\n")


def test_a_model_that_misses_a_craze_loses_to_clicked_lately(store, evaluate):
    record(store, [Event(f"u{n}", f"i{n % 2}", time=START + n) for n in range(200)])
    assert evaluate("--live", "--json")["verdict"] == 'The model loses to "clicked lately".'


def test_own_most_bought_stands_beside_a_model_that_offers_repeats(store, evaluate):
    nearkin.save(nearkin.train(planted(), "popular", include_seen=True), store, force=True)
    record(store, [Event(f"new{n % 40}", f"i{n % 40}", time=START + n) for n in range(160)])
    assert ndcg(evaluate("--live", "--json"), "own most bought") >= 3 / 4


def test_few_events_give_no_verdict(store, evaluate):
    assert "too few events" in evaluate("--live")
    record(store, [Event("u1", "i1", effect=nearkin.Effect.DISLIKE)])
    assert evaluate("--live", "--json")["cases"] == 0
    record(store, by_taste(5))
    report = evaluate("--live", "--json")
    assert report["cases"] == 30
    assert "too few events" in report["verdict"]


def test_one_visitor_counts_for_a_hundred_steps_at_most(store, evaluate):
    record(store, [Event("bot", f"page{n}", time=START + n) for n in range(3000)] + by_taste(10))
    assert evaluate("--live", "--json")["cases"] == 160


def test_an_item_that_was_upserted_again_is_on_offer_since_its_first_event(store, evaluate):
    with serving(store) as client:
        client.upsert_items([item("novel", {"price": 1})])
        client.record_events([event(f"new{n}", "novel") for n in range(40)])
        client.upsert_items([item("novel", {"price": 2})])
    assert ndcg(evaluate("--live", "--json"), "clicked lately") == pytest.approx(39 / 40)


def test_a_flag_that_would_do_nothing_is_refused(evaluate):
    assert "Leave DATA out" in evaluate("--live", "log.csv", status=2)
    assert "Leave --method out" in evaluate("--live", "--method", "als", status=2)
    assert "--store says which model --live measures" in evaluate("log.csv", status=2)


def test_a_scrape_measures_a_log_that_has_grown_and_no_other(store, evaluate, monkeypatch):
    monkeypatch.setattr(quality, "_PAUSE", 0)
    started = []

    class Counted(subprocess.Popen):
        def __init__(self, command, **options):
            started.append(command)
            super().__init__(command, **options)

    monkeypatch.setattr(subprocess, "Popen", Counted)
    record(store, by_taste(40))
    with serving(store, http_port=0) as client:
        assert not started
        eventually(lambda: scrape(client.url)("live_ndcg_users") == 40)
        report = evaluate("--live", "--json")
        for method in "model", "popularity", "clicked lately":
            figure = scrape(client.url)("live_ndcg", list=method)
            assert figure == pytest.approx(ndcg(report, method))
        assert scrape(client.url)("live_ndcg_lead", list="popularity", end="low") > 0
        assert len(started) == 1

        client.record_events([event("another", "i1")])
        eventually(lambda: scrape(client.url)("live_ndcg_users") == 41)
        assert len(started) == 2


def test_the_figures_of_a_version_go_with_it(store):
    record(store, by_taste(40))
    with serving(store, http_port=0) as client:
        eventually(lambda: scrape(client.url)("live_ndcg_users"))
        version = publish(store, trained(1))
        eventually(lambda: scrape(client.url)("serving_version") == version)
        assert "nearkin_live_ndcg{" not in fetch(f"{client.url}/metrics").text


def test_every_worker_gives_the_figures_that_one_has_measured(store):
    record(store, by_taste(40))
    with serve_program(store, "--workers", 2, "--http-port", 0) as program:
        url = program.stdout.readline().split()[-1]
        eventually(lambda: scrape(url)("live_ndcg_users"))
        for _ in range(20):  # each over a new connection, which may reach either worker
            assert scrape(url)("live_ndcg_users") == 40
