"""What a user's token may claim, and what it cannot do to anyone else."""

import time
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from logs import planted, rows_of
from nearkin.cli.app import main
from nearkin.events import tables
from nearkin.store.store import Store
from nearkin.store.with_log import open_log
from nearkin_proto import Client, user_token
from nearkin_proto.messages import event, item
from servers import eventually, ids, refused, serving
from web import ADMIN_KEY, KEYED, QUERY_KEY, fetch

SPAM = "VISIT evil.example"


@pytest.fixture
def train(tmp_path):
    data, start = tmp_path / "log.csv", int(time.time()) - 30 * 86_400
    rows = [
        f"{user},{name},{start + place // 3 * 7919 % 1500 * 1500},{user}-{place // 3},"
        + ("view" if place % 4 else "purchase")
        for place, (user, name, *_) in enumerate(rows_of(planted()))
    ]
    data.write_text("\n".join(["user,item,time,basket,event", *rows]))

    def train(*flags):
        with pytest.raises(SystemExit, match="0"):
            main(
                [
                    "train",
                    str(data),
                    f"--store={tmp_path}",
                    "--method=popular",
                    "--force",
                    "--basket=basket",
                    *flags,
                ]
            )

    return train


def browser(admin, user="mallory", **claims):
    return Client(admin.address, key=user_token(user, QUERY_KEY, **claims))


def stored(store):
    with open_log(Store(store).model()) as log, log.database.reading() as connection:
        return connection.execute(sa.select(tables.events).order_by("entry")).all()


def on_offer(client):
    asked = [{"shelf": shelf} for shelf in ("", "new", "trending")]
    asked += [{"shelf": "together", "history": ["i1"]}, {"only": [SPAM, "novel", "later"]}]
    replies = [client.recommend(user, k=200, **more) for user in ("", "u2") for more in asked]
    replies.append(client.similar_items("i1", 200))
    return {name for reply in replies for name in ids(reply)}


def test_a_tokens_event_has_weight_one_its_arrival_time_and_no_value(train, tmp_path):
    train()
    start, past = time.time(), datetime(2020, 1, 1, tzinfo=UTC)
    claimed = event("mallory", "i1", 1e9, time=past, value=1e12, context={"device": "phone"})
    body = {"events": [{"user": "mallory", "item": "i1", "weight": 1e9, "value": 1e-200}]}
    with serving(tmp_path, http_port=0, access=KEYED) as admin, browser(admin) as page:
        url = f"{admin.url}/v1/record-events"
        page.record_events([claimed])
        fetch(url, body, key=user_token("mallory", QUERY_KEY))
        admin.record_events([claimed])
        fetch(url, body, key=ADMIN_KEY)
    rows = stored(tmp_path)
    assert [(row.weight, row.value, row.by_token) for row in rows] == [
        (1, None, True),
        (1, None, True),
        (1e9, 1e12, None),
        (1e9, 1e-200, None),
    ]
    assert (rows[0].time >= start, rows[2].time) == (True, past.timestamp())
    assert rows[0].context == '{"device": "phone"}'


@pytest.mark.parametrize(
    ("goal", "forbidden", "allowed"), [("purchase", "Purchase", ""), ("view", "", "purchase")]
)
def test_a_token_records_the_goal_only_if_it_lists_it(train, tmp_path, goal, forbidden, allowed):
    train("--goal", goal)  # an event without a type counts as the commonest, which is a view
    with serving(tmp_path, access=KEYED) as admin:
        with browser(admin) as page:
            with refused("PERMISSION_DENIED", "events[0]", "`types`"):
                page.record_events([event("", "i1", type=forbidden)])
            others = [event("", "i1", type=allowed), event("", "i2", effect="dislike")]
            assert page.record_events(others).recorded == 2
        with browser(admin, types=[goal]) as page:
            assert page.record_events([event("", "i1", type=forbidden)]).recorded == 1


def test_an_id_that_only_tokens_have_named_is_offered_to_nobody(train, tmp_path):
    train()
    with serving(tmp_path, access=KEYED) as admin:
        for user in "mallory", "u1":
            with browser(admin, user) as page:
                page.record_events([event("", name) for name in ("i1", SPAM, "novel", "later")])
        assert not {SPAM, "novel", "later"} & on_offer(admin)
        admin.record_events([event("u3", "novel")])
        assert {SPAM, "novel", "later"} & on_offer(admin) == {"novel"}
        train()
        eventually(lambda: admin.recommend().version == 2)
        assert {SPAM, "novel", "later"} & on_offer(admin) == {"novel"}
        admin.upsert_items([item("later")])
        assert {SPAM, "novel", "later"} & on_offer(admin) == {"novel", "later"}
