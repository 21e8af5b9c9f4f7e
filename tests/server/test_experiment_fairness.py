"""What may count for an arm, and what may not."""

import pytest

import nearkin
from nearkin_proto.messages import event
from servers import ids, publish, serving
from shops import orders

USERS = [f"v{number}" for number in range(400)]
HALVES = {"live": 50, "popular": 50}


@pytest.fixture
def client(tmp_path):
    """A shop whose data has the types buy and hide, which is a dislike."""
    rows = orders().assign(event="buy")
    rows.loc[rows.index[-1], "event"] = "hide"
    log = nearkin.read(rows, event_effect={"hide": "dislike"})
    publish(tmp_path, nearkin.train(log, "popular", threads=1))
    with serving(tmp_path) as client:
        yield client


def users_in(client, arm):
    replies = client.recommend_batch(USERS)
    return [user for user, reply in zip(USERS, replies, strict=True) if reply.arm == arm]


@pytest.mark.parametrize("type", ["hide"])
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
