"""What may count for an arm, and what may not."""

from itertools import cycle, islice

import pytest

import nearkin
from nearkin_proto import Client
from nearkin_proto.messages import event
from nearkin_proto.tokens import user_token
from nearkin_server.access.exposure import Access
from nearkin_server.access.keys import Keys
from servers import ids, publish, serving
from shops import orders

KEY = "k" * 32
USERS = [f"v{number}" for number in range(400)]
HALVES = {"live": 50, "popular": 50}


@pytest.fixture
def client(tmp_path):
    """A shop whose data has the types buy and hide, which is a dislike."""
    rows = orders().assign(event="buy")
    rows.loc[rows.index[-1], "event"] = "hide"
    log = nearkin.read(rows, event_effect={"hide": "dislike"})
    publish(tmp_path, nearkin.train(log, "popular", threads=1))
    with serving(tmp_path, access=Access(Keys(KEY))) as client:
        yield client


def users_in(client, arm):
    replies = client.recommend_batch(USERS)
    return [user for user, reply in zip(USERS, replies, strict=True) if reply.arm == arm]


@pytest.mark.parametrize("type", ["hide", "HIDE", "impression", "remove_from_cart", "made-up"])
def test_events_that_are_no_likes_for_the_model_make_no_winner(client, type):
    client.start_experiment("spring", HALVES)
    users = users_in(client, "popular")
    client.record_events(event(user, "penne", type=type) for user in users)
    assert not client.get_experiment().winner
    client.record_events(event(user, "soap", type="buy") for user in users)
    assert client.get_experiment().winner == "popular"


def test_the_goal_decides_though_the_training_data_lacks_its_type(client):
    client.start_experiment("spring", HALVES, goal="Subscribe")
    users = users_in(client, "live")
    client.record_events(event(user, "soap", type="subscribe") for user in users)
    report = client.get_experiment()
    assert (report.winner, report.goal) == ("live", "Subscribe")


def test_a_visitor_who_logs_in_is_one_user_in_one_arm(client):
    client.start_experiment("spring", HALVES)
    before = [client.recommend(visitor=f"cookie{n}").arm for n in range(40)]
    after = [client.recommend(f"c{n}", visitor=f"cookie{n}").arm for n in range(40)]
    assert after == before
    client.record_events(event(f"c{n}", "soap", type="buy") for n in range(40))
    for arm in client.get_experiment().arms:
        assert arm.users == arm.figures[0].total == before.count(arm.name)


def verdicts(client):
    report = client.get_experiment()
    return report.winner, [figure.verdict for figure in report.arms[1].figures]


@pytest.mark.parametrize("popular_buyers", [20, 150])
def test_one_token_with_2000_events_turns_no_verdict(client, popular_buyers):
    client.start_experiment("spring", HALVES)
    replies = dict(zip(USERS, client.recommend_batch(USERS), strict=True))
    live = [user for user in USERS if replies[user].arm == "live"]
    popular = [user for user in USERS if replies[user].arm == "popular"]
    buyers = live[:20] + popular[:popular_buyers]
    client.record_events(event(user, ids(replies[user])[0], type="buy") for user in buyers)
    before = verdicts(client)
    assert bool(before[0]) == (popular_buyers > 20)

    with Client(client.address, key=user_token(live[-1], KEY)) as browser:
        as_visitors = [browser.recommend(visitor=f"cookie{n}") for n in range(200)]
        lists = [reply for reply in (*replies.values(), *as_visitors) if reply.arm == "live"]
        events = [
            event("", ids(reply)[0], type="buy", request_id=reply.request_id)
            for reply in islice(cycle(lists), 2000)
        ]
        for start in range(0, len(events), 100):
            browser.record_events(events[start : start + 100])
    assert verdicts(client) == before


@pytest.mark.parametrize("shelf", ["again", "together"])
def test_a_shelf_that_the_popular_arm_cannot_fill_takes_no_part(client, shelf):
    def replies():
        return [client.recommend(f"u{n}", shelf=shelf, history=["penne"]) for n in range(12)]

    before = replies()
    client.start_experiment("spring", HALVES)
    assert all(map(ids, before))
    assert replies() == before
    assert client.recommend("u1", shelf="trending").arm
    assert sum(arm.lists for arm in client.get_experiment().arms) == 1
    client.stop_experiment()
    client.start_experiment("summer", {"live": 50, 1: 50})
    assert all(reply.arm for reply in replies())
