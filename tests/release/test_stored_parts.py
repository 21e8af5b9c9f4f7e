"""Every kind of part that release 25718a2 could store keeps its data, and nearly all its lists.

`stores/format-2-parts.zip` was written once, by that release, and never changes. Its models were
trained on made-up logs of 240 users and 150 items. The writer lowered the release's thresholds, so
that so small a model is quantized, blends its methods and keeps every feature of its ranker. It
then recorded events, an upsert, a hidden item and a deleted user through a server, and saved what
`stored_data`, `stored_vectors` and `lists` below returned. It used private names, so it is gone.

| model | is |
|---|---|
| `shop` | ranked, with repeats, baskets, types, a goal, dislikes, undos, segments, unsold items |
| `reads` | ranked, without repeats, with a second method's score and a network for new items |
| `blend` | `spectral`, `als` and `ease`, weighted |
| `ease` | a factored item-to-item term |
| `small` | quantized vectors and neighbours, behind the `pq` index |
| `sequence` | `sasrec`, whose encoder is an ONNX graph |
"""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import nearkin
from nearkin_proto.messages import between, equal
from servers import ids, serving

STORES = Path(__file__).with_name("stores")
ARCHIVE = STORES / "format-2-parts.zip"
MODELS = ["shop", "reads", "blend", "ease", "small", "sequence"]

KINDS_OF_FORMAT_2 = {
    *("sum", "match", "fold-in", "onnx", "neighbours", "factored", "weighted"),
    *("narrow", "narrow-neighbours", "marks"),
    *("ranker", "inputs", "network", "links", "likeness", "opinion", "wording"),
    *("item-facts", "repeats", "stock", "sales", "segments", "together", "due"),
}
INDEXES_OF_FORMAT_2 = {"exact", "hnsw", "ivfpq", "pq"}

USERS = [f"u{number}" for number in range(240)]
ITEMS = [f"i{number}" for number in range(150)]
# u1 has new likes, u2 a dislike, u3 an undo, u4 is deleted, and u10 to u15 took a new item.
CHANGED_USERS = ["u1", "u2", "u3", "u4", *USERS[10:16]]
UNCHANGED_USERS = [user for user in USERS if user not in CHANGED_USERS]
UNTRAINED_ITEM = "i13"  # its vector is not stored: it follows from the recorded events
NEWCOMERS = [f"newcomer{number}" for number in range(6)]  # they have only recorded events
SOME_USERS = UNCHANGED_USERS[::11]
SESSIONS = [[ITEMS[first], ITEMS[first + 6], ITEMS[first + 18]] for first in range(0, 120, 7)]
BRANDS = ["acme", "birch", "cobalt", "dune"]
TAGS = ["sale", "eco", "gift"]
COUNTRIES = ["de", "fr", "pt"]
EVERYTHING = 1000


def stored_data(client, titles):
    """The ids, the attributes, and the items that each user has had."""

    def offered(user="", **request):
        return set(ids(client.recommend(user, EVERYTHING, **request)))

    def having(condition):
        return sorted(offered(filter=condition))

    everyone = client.audience("i0", EVERYTHING, include_seen=True).users
    items = offered()
    return {
        "users": sorted(user.id for user in everyone),
        "items": sorted(items),
        "titles": {title: having(equal("title", title)) for title in titles},
        "prices": [having(between("price", price, price)) for price in range(1, 31)],
        "brands": {brand: having(equal("brand", brand)) for brand in BRANDS},
        "tags": {tag: having(equal("tags", tag)) for tag in TAGS},
        "histories": {
            user: sorted(items - offered(user, include_seen=False)) for user in USERS + NEWCOMERS
        },
    }


def stored_vectors(client):
    """Those that training made, by id, without the users whom recorded events have moved."""
    reply = client.get_vectors(users=UNCHANGED_USERS, items=ITEMS)
    return {vector.id: list(vector.values) for vector in [*reply.users, *reply.items]}


def lists(client):
    """For each sort of list, the top 10 of several requests."""

    def for_users(users, **request):
        return [ids(client.recommend(user, 10, **request)) for user in users]

    def for_sessions(sessions, **request):
        return [ids(client.recommend("", 10, history=items, **request)) for items in sessions]

    def for_anonymous(**request):
        conditions = [None, *(equal("brand", brand) for brand in BRANDS)]
        return [ids(client.recommend("", 10, filter=one, **request)) for one in conditions]

    found = {
        "trained users": for_users(UNCHANGED_USERS),
        "users with later events": for_users(CHANGED_USERS),
        "users with only recorded events": for_users(NEWCOMERS),
        "anonymous": for_anonymous(),
        "history": for_sessions(SESSIONS),
        "filter": for_users(SOME_USERS, filter=between("price", max=12)),
        "similar": [ids(client.similar_items(item, 10)) for item in ITEMS[::7]],
        "trending": for_anonymous(shelf="trending"),
        "new": for_users(SOME_USERS, shelf="new"),
    }
    if client.model == "shop":
        found["again"] = for_users(SOME_USERS, shelf="again")
        found["together"] = for_sessions([[item] for item in ITEMS[::7]], shelf="together")
        found["together, for a cart"] = for_sessions(SESSIONS, shelf="together")
        found["segment"] = [ids(client.recommend("", 10, segment=name)) for name in COUNTRIES]
    return found


def share_kept(before, now):
    """How much of the earlier lists' items the later ones hold. A longer list counts as a loss."""
    pairs = list(zip(before, now, strict=True))
    kept = sum(len(set(old) & set(new)) for old, new in pairs)
    return kept / sum(max(len(old), len(new)) for old, new in pairs)


def pinned(name):
    with zipfile.ZipFile(ARCHIVE) as archive:
        return json.loads(archive.read(f"pinned-{name}.json"))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    shutil.unpack_archive(ARCHIVE, folder)
    return folder


@pytest.fixture(scope="module")
def server(store):
    with serving(store) as client:
        yield client


@pytest.fixture(params=MODELS)
def client(request, server):
    server.model = request.param
    return server


def test_the_archives_hold_every_kind_of_part_and_every_index():
    manifests = []
    for path in STORES.glob("format-2*.zip"):
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith("/manifest.json")]
            manifests += [json.loads(archive.read(name)) for name in names]
    assert {kind for manifest in manifests for kind in manifest["kinds"]} == KINDS_OF_FORMAT_2
    assert {manifest["index"] for manifest in manifests} == INDEXES_OF_FORMAT_2


def test_ids_attributes_and_histories_are_as_they_were_stored(client):
    before = pinned("data")[client.model]
    assert stored_data(client, before["titles"]) == before


def test_vectors_are_as_they_were_stored(client):
    before = pinned("vectors")[client.model]
    now = stored_vectors(client)
    assert now.keys() == before.keys()
    del before[UNTRAINED_ITEM]
    for name, vector in before.items():
        rounding = 1e-5 * np.abs(vector).max()  # quantized vectors are products of their factors
        np.testing.assert_allclose(now[name], vector, rtol=0, atol=rounding, err_msg=name)


def test_each_sort_of_list_keeps_nine_tenths_of_its_items(client):
    before = pinned("lists")[client.model]
    now = lists(client)
    assert now.keys() == before.keys()
    shares = {sort: share_kept(before[sort], now[sort]) for sort in before}
    assert {sort: share for sort, share in shares.items() if share < 0.9} == {}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_loaded_in_python_gives_those_lists_too(store, name):
    model = nearkin.load(store, name)
    before = pinned("lists")[name]
    for sort, users in {
        "trained users": UNCHANGED_USERS,
        "users with only recorded events": NEWCOMERS,
    }.items():
        now = [model.recommend(user).items for user in users]
        assert share_kept(before[sort], now) >= 0.9, sort
