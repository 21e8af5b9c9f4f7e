"""Every process that reads one event log gives the same lists, under a ranker that is live."""

import random
from datetime import UTC, datetime

import pytest

from nearkin.cli.app import main
from nearkin_proto.messages import event, item
from nearkin_server.serving.write_stamp import WriteStamp
from news import SECTIONS, TRAINED_HOURS, clicks, events, news, publications
from servers import ids, publish, serving

HOURS = TRAINED_HOURS, TRAINED_HOURS + 2
USERS = [*clicks(*HOURS).user[::45], "u1", "nobody"]


def write_at_random(workers, chance):
    """A worker reads the log only when it is asked, so each meets it in other batches."""
    unread = events(*HOURS)
    undescribed = publications(*HOURS)
    while unread:
        worker = chance.choice(workers)
        batch = unread[: chance.randint(1, 40)]
        del unread[: len(batch)]
        worker.record_events(
            event(one.user, one.item, time=datetime.fromtimestamp(one.time, UTC)) for one in batch
        )
        if undescribed:
            article = undescribed.pop(0)
            worker.upsert_items([item(article.item, article.attributes)])
        if chance.random() < 0.3:
            worker.upsert_items([item(batch[0].item, {"title": chance.choice(SECTIONS)})])
        if chance.random() < 0.2:
            worker.delete_user(batch[0].user)
        chance.choice(workers).recommend(batch[0].user)


def lists_of(client):
    return [ids(client.recommend(user, 20)) for user in USERS]


def printed_list(store, user, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["recommend", user, "-k", "20", "--store", str(store)])
    _, *rows = capsys.readouterr().out.splitlines()
    return [row.split()[1] for row in rows]


@pytest.mark.parametrize("seed", range(2))
def test_two_workers_a_restart_and_the_command_agree(seed, tmp_path, capsys):
    publish(tmp_path, news())
    stamp = WriteStamp()
    with serving(tmp_path, stamp) as first, serving(tmp_path, stamp) as second:
        untouched = lists_of(first)
        write_at_random([first, second], random.Random(seed))
        expected = lists_of(first)
        assert lists_of(second) == expected != untouched
    with serving(tmp_path) as restarted:
        assert lists_of(restarted) == expected
    capsys.readouterr()
    assert [printed_list(tmp_path, user, capsys) for user in USERS] == expected
