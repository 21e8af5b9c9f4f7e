"""Two workers of a server against a plain model of the promises, with steps in any order.

For a long run: SEEDS=100 pytest tests/server/test_any_order.py
"""

import os
import random
from collections import Counter, defaultdict
from contextlib import ExitStack

import pytest

from logs import planted, rows_of, write_csv
from nearkin.cli.app import main
from nearkin.plugin.registry import Registry
from nearkin.store.store import Store
from nearkin.store.with_log import load_current
from nearkin_proto.messages import equal, event, item
from nearkin_proto.v1.recommender_pb2 import SOURCE_POPULAR
from nearkin_server.serving.write_stamp import WriteStamp
from servers import eventually, ids, refused, serving

LOG = planted()
TABLE = {f"i{number}": f"s{number % 3}" for number in range(120)}  # each item's shelf
USERS, ITEMS = ["u0", "u1", "u2", "ann", "bo"], ["i0", "i1", "i2", "i6", "new", "newer"]
SHELVES, ALL = ["s0", "s1", "s9"], 1000
STEPS = Counter(record=12, upsert=8, delete=5, train=6, promote=3, roll_back=4, restart=3)


class Promises:
    """What the manual says, with no vectors and no log."""

    def __init__(self):
        self.exported = defaultdict(set)
        for user, id, *_ in rows_of(LOG):
            self.exported[user].add(id)
        self.trained_items = set().union(*self.exported.values())
        self.recorded = defaultdict(list)  # each user's events: an item and an id
        self.erased = set()  # the user and the id of each event that a deletion erased
        self.shelves, self.hidden = dict(TABLE), set()
        self.versions, self.live, self.way_back = [1], 1, []
        self.left_out = {1: set()}  # of each version: the events on ids that no table named

    def record(self, user, item, id):
        is_new = (item, id) not in self.recorded[user] and (user, id) not in self.erased
        if is_new:
            self.recorded[user].append((item, id or object()))
        return is_new

    def upsert(self, item, shelf, hidden):
        self.shelves[item] = shelf or self.shelves.get(item)
        if hidden is not None:
            (self.hidden.add if hidden else self.hidden.discard)(item)

    def delete(self, user):
        self.exported.pop(user, None)
        self.erased |= {(user, id) for _, id in self.recorded[user]}
        return len(self.recorded.pop(user, []))

    def promote(self, version):
        if version != self.live:
            self.way_back.append(self.live)
        self.live = version

    def train(self):
        self.versions.append(self.versions[-1] + 1)
        self.promote(self.versions[-1])
        events = (one for own in self.recorded.values() for one in own)
        self.left_out[self.live] = {one for one in events if one[0] not in self.shelves}
        self.versions = sorted({*self.versions[-5:], self.way_back[-1]})

    def roll_back(self):
        for place, version in reversed(list(enumerate(self.way_back))):
            if version in self.versions and version != self.live:
                self.live, self.way_back = version, self.way_back[:place]
                return True
        return False

    def seen(self, user):
        counted = set(self.recorded[user]) - self.left_out[self.live]
        return self.exported[user] | {item for item, _ in counted}

    def allowed(self, shelf=None):
        return {id for id, own in self.shelves.items() if shelf in (None, own)} - self.hidden

    def due(self):
        """The items that must have a vector: the export's, and those that its users have had."""
        return self.trained_items.union(*(self.seen(user) for user in USERS if self.exported[user]))


class Server:
    """Each step goes to a worker that is chosen by chance, and to the promises."""

    def __init__(self, folder, stack, seed):
        self.folder, self.store, self.stack = folder, folder / "store", stack
        self.promises, self.chance = Promises(), random.Random(seed)
        train(folder)
        self.start()

    def start(self):
        stamp = WriteStamp()
        servers = (serving(self.store, stamp, data_folders=(self.folder,)) for _ in range(2))
        self.workers = list(map(self.stack.enter_context, servers))

    def any_of(self, *choices):
        return [self.chance.choice(one) for one in choices]

    def record(self):
        by, count = self.any_of(self.workers, range(5))
        events = [self.any_of(USERS, ITEMS, ["", "", "", *"abc"]) for _ in range(count)]
        reply = by.record_events(event(user, i, id=id) for user, i, id in events)
        assert reply.recorded == sum(self.promises.record(*one) for one in events)

    def upsert(self):
        by, *change = self.any_of(self.workers, ITEMS, [None, *SHELVES], [None, False, True])
        id, shelf, hidden = change
        by.upsert_items([item(id, shelf and {"shelf": shelf}, hidden=hidden)])
        self.promises.upsert(*change)

    def delete(self):
        by, user = self.any_of(self.workers, USERS)
        assert by.delete_user(user).events_erased == self.promises.delete(user)

    def train(self):
        if self.chance.random() < 0.9:  # a call starts a process, which takes seconds
            train(self.folder)
        else:
            data, table = (str(self.folder / name) for name in ("log.csv", "items.csv"))
            self.workers[0].train(data, "spectral", items=table, options={"dim": 8}, force=True)
        self.promises.train()

    def promote(self):
        by, version = self.any_of(self.workers, self.promises.versions)
        assert by.promote(version).serving == version
        self.promises.promote(version)

    def roll_back(self):
        [by] = self.any_of(self.workers)
        if self.promises.roll_back():
            assert by.rollback().serving == self.promises.live
        else:
            with refused("INVALID_ARGUMENT", "no earlier"):
                by.rollback()

    def restart(self):
        before = list(map(scores, self.workers[0].recommend_batch(USERS, ALL)))
        self.stack.close()
        self.start()
        for old, reply in zip(before, self.workers[1].recommend_batch(USERS, ALL), strict=True):
            assert scores(reply) == pytest.approx(old, abs=1e-4)

    def await_the_live_version(self):
        live = self.promises.live
        eventually(lambda: all(w.recommend().version == live for w in self.workers), 20)

    def check_that_lists_hold_all_that_is_due_and_nothing_forbidden(self):
        promises = self.promises
        for user in USERS:
            reply, seen = self.workers[0].recommend(user, ALL, explain=True), promises.seen(user)
            listed, open_ = ids(reply), promises.allowed() - seen
            assert len(listed) == len(set(listed))
            assert open_ & promises.trained_items <= set(listed) <= open_
            assert {id for one in reply.items for id in one.because} <= seen - promises.hidden
            if seen & promises.trained_items:
                assert reply.source != SOURCE_POPULAR
                assert open_ & promises.due() <= set(listed)
            elif not seen:
                assert reply.source == SOURCE_POPULAR
                assert not self.workers[0].get_vectors(users=[user]).users

    def check_that_the_other_worker_and_python_agree(self):
        """They have been asked less, and at other times, which must change nothing."""
        (asked, other), promises = self.workers, self.promises
        user, shelf, id = self.any_of(USERS, SHELVES, ITEMS[:4])
        expected = scores(asked.recommend(user, ALL))
        assert scores(other.recommend(user, ALL)) == pytest.approx(expected, abs=1e-4)
        loaded = load_current(Store(self.store).model(), Registry()).recommend(user, ALL)
        assert {one.id: one.score for one in loaded} == pytest.approx(expected, abs=1e-4)
        filtered = ids(other.recommend(user, ALL, filter=equal("shelf", shelf)))
        assert set(filtered) == expected.keys() & promises.allowed(shelf)
        capped = ids(other.recommend(user, ALL, cap=("shelf", 2)))
        assert shelf_counts(promises, capped) == {
            own: min(count, 2) for own, count in shelf_counts(promises, expected).items()
        }
        assert set(ids(other.similar_items(id, ALL))) <= promises.allowed() - {id}


def scores(reply):
    return {one.id: one.score for one in reply.items}


def shelf_counts(promises, listed):
    return Counter(filter(None, map(promises.shelves.get, listed)))


def train(folder):
    flags = "--method", "spectral", "--set", "dim=8", "--threads", "1", "--force"
    files = folder / "log.csv", "--items", folder / "items.csv", "--store", folder / "store"
    with pytest.raises(SystemExit, match="0"):
        main(["train", *map(str, files), *flags])


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 2))))
def test_every_answer_keeps_the_promises_whatever_came_before(seed, tmp_path):
    write_csv(LOG, tmp_path / "log.csv")
    rows = "".join(f"{id},{shelf}\n" for id, shelf in TABLE.items())
    (tmp_path / "items.csv").write_text(f"item,shelf\n{rows}")
    with ExitStack() as stack:
        server = Server(tmp_path, stack, seed)
        for step in server.chance.sample([*STEPS.elements()], STEPS.total()):
            print(step)  # pytest shows the steps of a run that fails
            getattr(server, step)()
            server.await_the_live_version()
            server.check_that_lists_hold_all_that_is_due_and_nothing_forbidden()
            if server.chance.random() < 0.5:
                server.check_that_the_other_worker_and_python_agree()
