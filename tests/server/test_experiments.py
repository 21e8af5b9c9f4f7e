import asyncio
import json
import signal
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager

import pytest

from nearkin.cli.app import main
from nearkin.errors import UnavailableError
from nearkin.events.impressions import ImpressionLog
from nearkin.store.store import Store
from nearkin_proto import AsyncClient, Client
from nearkin_proto.messages import equal, event, item
from nearkin_proto.v1 import recommender_pb2 as pb
from nearkin_server.serving import impression_writer
from servers import eventually, ids, publish, refused, serve_program, serving, trained
from web import fetch, scrape

USERS = [f"u{number}" for number in range(60)]
ARMS = {"live": 40, 1: 30, "popular": 30}


@pytest.fixture
def store(store):
    publish(store, trained(seed=1))
    return store


@pytest.fixture
def command(store, capsys):
    def run(line, status=0):
        with pytest.raises(SystemExit, match=str(status)):
            main([*line.split(), "--store", str(store)])
        return capsys.readouterr()[bool(status)]

    return run


def let_version_1_win(client):
    client.start_experiment("spring", {"live": 50, 1: 50})
    users = [f"v{number}" for number in range(400)]
    replies = zip(users, client.recommend_batch(users), strict=True)
    client.record_events(event(user, "i1") for user, reply in replies if reply.arm == "1")
    assert client.get_experiment().winner == "1"


def versions_answering(client):
    return {reply.version for reply in client.recommend_batch(USERS)}


def lists_of(report):
    return sum(arm.lists for arm in report.arms)


def test_each_arm_gives_its_own_lists_with_the_same_events_and_filters(client):
    best = ids(client.recommend(k=200))
    client.record_events([event(user, best[1]) for user in USERS])
    client.start_experiment("spring", ARMS)
    client.upsert_items([item(best[0], hidden=True)])
    client.record_events([event(user, best[2]) for user in USERS])
    replies = [client.recommend(user, explain=True) for user in USERS]
    assert {(reply.arm, reply.version) for reply in replies} == {
        ("live", 2),
        ("1", 1),
        ("popular", 2),
    }
    assert len({reply.request_id for reply in replies}) == len(USERS)
    batch = client.recommend_batch(USERS)
    assert [(one.arm, ids(one)) for one in batch] == [(one.arm, ids(one)) for one in replies]
    for user, reply in zip(USERS, replies, strict=True):
        assert not set(ids(reply)) & set(best[:3])
        if reply.arm == "popular":
            seen = trained(seed=1).recommender.history(user)
            assert ids(reply) == [id for id in best[3:] if id not in seen][:10]
            assert reply.source == pb.SOURCE_POPULAR
            assert not any(one.because for one in reply.items)
        assert ids(client.recommend(user, filter=equal("price", 7), include_seen=True)) in (
            ["i7"],
            [],
        )
    client.stop_experiment()
    client.promote(1)
    for user, reply in zip(USERS, replies, strict=True):
        after = client.recommend(user)
        assert not after.arm
        assert not after.request_id
        assert reply.arm != "1" or ids(after) == ids(reply)
    assert lists_of(client.get_experiment()) == 3 * len(USERS)


def test_a_visitor_stays_in_an_arm_and_is_credited_after_logging_in(client):
    client.start_experiment("spring", ARMS)
    assert not client.recommend(history=["i1"]).arm
    assert not client.recommend("no\0id").arm
    assert [client.recommend(f" {user} ").arm for user in USERS[:9]] == [
        client.recommend(user).arm for user in USERS[:9]
    ]
    for user in USERS[:9]:
        client.delete_user(user)
    first, second = (client.recommend(history=[id], visitor="cookie") for id in ("i1", "i2"))
    assert first.arm == second.arm != ""
    bought = event("ann", ids(first)[0], type="buy", value=9.5, request_id=first.request_id)
    client.record_events([bought, event("bo", "i1", type="buy", value=1)])
    [arm] = (arm for arm in client.get_experiment().arms if arm.users)
    assert (arm.name, arm.users, arm.lists) == (first.arm, 1, 2)
    assert {figure.measure: figure.total for figure in arm.figures} == {
        "users with buy": 1,
        "events on shown items": 1,
        "value": 9.5,
    }
    client.recommend(visitor="cookie")
    client.delete_user("cookie")
    assert not lists_of(client.get_experiment())
    with refused("INVALID_ARGUMENT", "events[0].value"):
        client.record_events([event("bo", "i1", value=float("nan"))])
    with refused("INVALID_ARGUMENT", "visitor has 1,025"):
        client.recommend(visitor="x" * 1025)


def test_a_bad_experiment_is_refused_and_the_traffic_goes_on(client, store):
    for code, words, arms in [
        ("INVALID_ARGUMENT", "add up to 90", {"live": 50, "popular": 40}),
        ("INVALID_ARGUMENT", "2 to 8 arms", {"live": 100}),
        ("INVALID_ARGUMENT", "above 0", {"live": 110, "popular": -10}),
        ("INVALID_ARGUMENT", "above 0", {"live": float("nan"), "popular": 50}),
        ("INVALID_ARGUMENT", "'best' is no arm", {"live": 50, "best": 50}),
        ("INVALID_ARGUMENT", "named twice", {"1": 50, 1: 50}),
        ("NOT_FOUND", "no version 9", {"live": 50, 9: 50}),
    ]:
        with refused(code, words):
            client.start_experiment("spring", arms)
    with refused("INVALID_ARGUMENT", "cannot be an experiment's name"):
        client.start_experiment("../x", ARMS)
    (store / "default/versions/1/users.parquet").write_bytes(b"cut")
    with refused("FAILED_PRECONDITION", "Version 1", "damaged"):
        client.start_experiment("spring", ARMS)
    for call in client.get_experiment, client.stop_experiment:
        with refused("NOT_FOUND", "has had no experiment"):
            call()
    assert not client.recommend("u1").arm
    client.start_experiment("spring", {"live": 50, "popular": 50})
    before = [reply.arm for reply in client.recommend_batch(USERS)]
    with refused("FAILED_PRECONDITION", "running the experiment spring"):
        client.start_experiment("summer", {"live": 50, 2: 50})
    assert [reply.arm for reply in client.recommend_batch(USERS)] == before


def test_a_worker_that_cannot_load_an_arm_takes_no_part_and_says_so(store, command):
    command("experiment start spring --arm live=50 --arm 1=50")
    (store / "default/versions/1/users.parquet").write_bytes(b"cut")
    with serving(store, http_port=0) as client:
        assert {(reply.arm, reply.version) for reply in client.recommend_batch(USERS)} == {("", 2)}
        assert fetch(f"{client.url}/readyz").json["behind"] == ["experiment"]
        report = client.get_experiment()
        assert report.answering == "Version 2 answers every request."
        assert report.warnings[-1].startswith("An arm does not load. Version 1")


def test_the_commands_run_an_experiment_whose_versions_outlast_pruning(client, store, command):
    assert "as in live=50" in command("experiment start spring --arm live --arm 1=50", 2)
    command("experiment start spring --arm live=50% --arm 1=50 --goal buy")
    for _ in range(2):
        publish(store, trained())
    assert "Kept: 1, 3, 4" in command("prune --keep 1")
    eventually(lambda: (reply := client.recommend()).version == 4 and not reply.arm)
    reply = eventually(lambda: (reply := client.recommend("u1")).arm and reply)
    command(f"record u1 {ids(reply)[0]} --type buy --value 12.5")
    eventually(lambda: "12.50" in command("experiment report"))
    for _ in range(2):
        assert "spring is stopped" in command("experiment stop")
    eventually(lambda: not client.recommend("u1").arm)
    assert "Kept: 3, 4" in command("prune --keep 1")
    assert "another name" in command("experiment start spring --arm live=50 --arm popular=50", 1)
    command("experiment start summer --arm live=50 --arm popular=50")
    assert "Did you mean spring?" in command("experiment report sprig", 2)
    assert "There was no clear difference." in command("experiment report spring")
    report = json.loads(command("experiment report spring --json"))
    assert {arm["name"]: arm["users"] for arm in report["arms"]}[reply.arm] == 1
    command("experiment stop spring")
    assert Store(store).model().state().experiment.name == "summer"


def test_a_rollback_takes_an_arms_version_out_of_service(client, command):
    client.start_experiment("spring", {2: 50, "popular": 50})
    reply = client.rollback()
    assert versions_answering(client) == {1}
    assert (reply.experiment, reply.answering) == ("", "Version 1 answers every request.")
    assert client.get_experiment().HasField("stopped")
    client.promote(2)
    client.start_experiment("summer", {1: 50, 2: 50})
    assert "The experiment summer is stopped" in command("rollback")
    eventually(lambda: versions_answering(client) == {1})


def test_a_promotion_or_a_rollback_that_leaves_the_arms_says_who_answers(client, store, command):
    publish(store, trained())
    client.start_experiment("spring", {"live": 70, 1: 30})
    shares = "The experiment spring shares out the users: version {} answers 70%, version 1 answers"
    reply = client.rollback()
    assert versions_answering(client) == {1, 2}
    assert reply.experiment == "spring"
    assert reply.answering.startswith(shares.format(2))
    for line in "promote 3", "versions", "experiment report":
        assert shares.format(3) in command(line)
    assert shares.format(2) in command("rollback")


@pytest.mark.parametrize("by_command", [True, False])
def test_a_winner_is_spared_until_someone_keeps_it(client, store, command, by_command):
    let_version_1_win(client)
    if by_command:
        assert "Version 1 is spared" in command("experiment stop")
    else:
        assert client.stop_experiment().winner == "1"
    for _ in range(2):
        publish(store, trained())
    assert "Kept: 1, 3, 4" in command("prune --keep 1")
    if by_command:
        assert "Version 1 answers every request." in command("experiment stop --keep 1")
    else:
        assert client.stop_experiment(keep=1).answering == "Version 1 answers every request."
    eventually(lambda: versions_answering(client) == {1})
    assert Store(store).model().state().spared() == {1: "it is live"}


@pytest.mark.parametrize("choices", [["experiment stop --keep live"], ["promote 1", "promote 3"]])
def test_any_choice_lets_the_winner_be_pruned(client, store, command, choices):
    let_version_1_win(client)
    client.stop_experiment()
    publish(store, trained())
    for line in choices:
        command(line)
    publish(store, trained())
    assert "Kept: 3, 4" in command("prune --keep 1")


def test_a_stop_without_the_event_log_spares_every_arm(client, store, command, tmp_path):
    let_version_1_win(client)
    said = command(f"experiment stop --events sqlite:///{tmp_path}/other.sqlite")
    assert "spring is stopped" in said
    assert "Version 1 is spared" in said


def test_an_arm_that_cannot_be_kept_changes_nothing(client, store):
    client.start_experiment("spring", ARMS)
    with refused("INVALID_ARGUMENT", "--method popular"):
        client.stop_experiment(keep="popular")
    with refused("INVALID_ARGUMENT", "has no arm '7'", "live, 1, popular"):
        client.stop_experiment(keep=7)
    (store / "default/versions/1/users.parquet").unlink()
    with refused("FAILED_PRECONDITION", "damaged"):
        client.stop_experiment(keep=1)
    state = Store(store).model().state()
    assert (state.live, state.experiment.name) == (2, "spring")


def test_http_and_the_async_client_run_one_too(store):
    async def ask(address):
        async with AsyncClient(address) as client:
            reply = await client.recommend(visitor="cookie")
            return reply, await client.get_experiment(), await client.stop_experiment()

    with serving(store, http_port=0) as client:
        arms = [{"name": "live", "share": 50}, {"name": "popular", "share": 50}]
        assert fetch(f"{client.url}/v1/start-experiment", {"name": "e", "arms": arms}).status == 200
        by_http = fetch(f"{client.url}/v1/recommend", {"visitor": "cookie"}).json
        reply, report, stopped = asyncio.run(ask(client.address))
        assert (reply.arm, lists_of(report)) == (by_http["arm"], 2)
        assert [one.HasField("stopped") for one in (report, stopped)] == [False, True]
        summary = fetch(f"{client.url}/v1/get-experiment", {}).json["summary"]
        assert summary == client.get_experiment().summary


def test_lists_wait_out_an_outage_and_those_without_room_are_counted(store, monkeypatch):
    def fail(*arguments):
        raise UnavailableError("The database is away.")

    monkeypatch.setattr(impression_writer, "_ROOM", 25 * 20)
    with serving(store, http_port=0) as client:
        client.start_experiment("spring", ARMS)
        with monkeypatch.context() as outage:
            outage.setattr(ImpressionLog, "add", fail)
            assert all(client.recommend(user).arm for user in USERS)
            eventually(lambda: fetch(f"{client.url}/readyz").json.get("behind") == ["shown"])
        report, total = client.get_experiment(), scrape(client.url)
        assert (lists_of(report), sum(arm.dropped for arm in report.arms)) == (25, 35)
        assert "did not keep up: 35" in report.warnings[0]
        assert [total("experiment_lists_total", outcome=o) for o in ("logged", "dropped")] == [
            25,
            35,
        ]


def test_a_server_prunes_old_lists(store, monkeypatch):
    with serving(store) as client:
        client.start_experiment("spring", ARMS)
        client.recommend("u1")
        assert lists_of(client.get_experiment()) == 1
    monkeypatch.setattr(impression_writer, "DAYS_KEPT", 0)
    with serving(store) as client:
        eventually(lambda: not lists_of(client.get_experiment()), 20)


def test_two_workers_report_the_traffic_sent_across_a_restart_and_a_retrain(store, command):
    arms, sent, buyers = {}, defaultdict(Counter), defaultdict(set)

    @contextmanager
    def two_workers():
        with serve_program(store, "--workers", 2) as server, ExitStack() as stack:
            yield [stack.enter_context(Client(server.address)) for _ in range(8)]
            server.send_signal(signal.SIGTERM)
            assert server.wait(60) == 0

    def send(clients, first):
        for turn in range(first, first + 90):
            client, user = clients[turn % len(clients)], f"u{turn % 140}"
            reply = client.recommend(user)
            assert arms.setdefault(user, reply.arm) == reply.arm != ""
            sent[reply.arm]["lists"] += 1
            if turn % 4 == 0:
                client.record_events([event(user, ids(reply)[0], type="buy", value=turn)])
                sent[reply.arm].update(value=turn, on_shown=1)
                buyers[reply.arm].add(user)

    command("experiment start spring --arm live=40 --arm 1=30 --arm popular=30")
    with two_workers() as clients:
        send(clients, 0)
        publish(store, trained())
        eventually(lambda: all(client.recommend().version == 3 for client in clients))
        send(clients, 90)
    with two_workers() as clients:
        send(clients, 180)
    report = json.loads(command("experiment report --json"))
    assert [arm["versions"] for arm in report["arms"]] == [[2, 3], [1], [2, 3]]
    for arm in report["arms"]:
        own, users = sent[arm["name"]], Counter(arms.values())[arm["name"]]
        assert (arm["users"], arm["lists"], arm["dropped"]) == (users, own["lists"], 0)
        totals = [figure["total"] for figure in arm["figures"]]
        assert totals == [len(buyers[arm["name"]]), own["on_shown"], own["value"]]
