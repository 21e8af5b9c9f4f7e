"""Items that nobody has had yet, search, and attributes of every kind, through a real server."""

from datetime import date
from functools import cache

import numpy as np
import pandas as pd
import pytest

import nearkin
from logs import planted
from nearkin.data.updates import Event, ItemChange
from nearkin_proto import messages
from servers import publish, serving
from updates import Following

LOG = planted()
TOPICS = ["Crème pots", "Garden hoses", "Green teas", "Wool socks", "Oil paints", "Dog leads"]
CENTRES = np.random.default_rng(0).normal(size=(6, 8))


@cache
def topic_of():
    """Items with the same users share a topic. Six more, one of each, are unsold."""
    return {f"i{n}": n % 6 for n in range(120)} | {f"unsold{n}": n for n in range(6)}


def table():
    rows = [
        {
            "item": item,
            "title": f"{TOPICS[topic]} no{n}",
            "price": f"{n}.00 USD",
            "since": f"2024-01-{n % 28 + 1:02} 12:00",
            "stocked": "True" if n % 2 else "False",
        }
        for n, (item, topic) in enumerate(topic_of().items())
    ]
    return pd.DataFrame(rows)


@cache
def model(method="spectral"):
    return nearkin.train(LOG, method, items=table(), dim=8, threads=1)


@pytest.fixture
def client(tmp_path):
    publish(tmp_path, model())
    with serving(tmp_path) as client:
        yield client


def ids(reply):
    return [item.id for item in reply.items]


def topics(reply):
    return {topic_of()[item] for item in ids(reply)}


@pytest.mark.parametrize("method", ["spectral", "als", "deepwalk"])
def test_every_method_places_an_unsold_item_by_its_text(method):
    unsold = [f"unsold{n}" for n in range(6)]
    for n in range(6):
        history = [f"i{n + 6 * step}" for step in range(4)]
        assert model(method).recommend(history=history, only=unsold).items[0] == unsold[n]
        assert {topic_of()[item] for item in model(method).similar(unsold[n], 5).items} == {n}


def test_an_upserted_item_is_placed_as_it_would_be_from_the_table(client):
    same = table().set_index("item").loc["unsold2"].to_dict()
    client.upsert_items([messages.item("twin", same), messages.item("blank")])
    scores = [item.score for item in client.score("u1", ["unsold2", "twin"]).items]
    assert scores[0] == pytest.approx(scores[1], rel=1e-4)
    assert topics(client.similar_items("twin", 5)) == {2}
    assert not client.similar_items("blank").items


def test_events_take_over_from_a_wrong_text_step_by_step(client):
    client.upsert_items([messages.item("odd", {"title": TOPICS[0]})])
    assert topics(client.similar_items("odd", 5)) == {0}
    fans = [u for u in LOG.users if topic_of()[model().recommend(u, 1).items[0]] == 3][:20]
    history, gaps = ["i3", "i9", "i15"], []
    for fan in [None, *fans]:
        if fan:
            client.record_events([messages.event(fan, "odd")])
        odd, usual = client.score("", ["odd", "i21"], history=history).items
        gaps.append(odd.score / usual.score)
    assert gaps[-1] > 2 * gaps[0]
    assert topics(client.similar_items("odd", 5)) == {3}
    assert np.diff(gaps).max() < (gaps[-1] - gaps[0]) / 2


@pytest.mark.parametrize("method", ["spectral", "als", "deepwalk"])
def test_sales_to_the_people_whom_its_text_suits_do_not_lower_an_item(method, tmp_path):
    nearkin.save(model(method), tmp_path / "store", force=True)
    live, scores = Following(nearkin.load(tmp_path / "store"), tmp_path), []
    for buyer in range(8, 44, 6):
        scores.append(live.recommender.score("u2", ["unsold2"]).scores[0])
        live.log.record([Event(f"u{buyer}", "unsold2")])
    spread = np.ptp(model(method).recommend("u2", 120, include_seen=True).scores)
    assert min(scores) > scores[0] - spread / 10


def test_an_item_without_text_or_users_scores_as_it_would_without_a_table(tmp_path):
    models = {"with": model(), "without": nearkin.train(LOG, "spectral", dim=8, threads=1)}
    scores = []
    for name, trained in models.items():
        (tmp_path / name).mkdir()
        live = Following(trained, tmp_path / name)
        live.log.upsert([ItemChange("blank")])
        scores += live.recommender.score("u2", ["blank"]).scores
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)


def test_a_query_finds_its_words_in_the_users_order_and_filters_apply(client):
    found = client.recommend("u1", 50, query="CREME pot", include_seen=True)
    matching = [item for item, topic in topic_of().items() if topic == 0]
    by_taste = ids(client.recommend("u1", 50, only=matching, include_seen=True))
    assert sorted(ids(found)) == sorted(by_taste)
    assert ids(found)[0] == by_taste[0]
    # What sells counts too, so the order is nearly that of taste alone.
    assert np.corrcoef(list(map(by_taste.index, ids(found))), range(len(by_taste)))[0, 1] > 0.8
    cheap = client.recommend(query="tea", filter=messages.between("price", max=10))
    assert set(ids(cheap)) == {"i2", "i8"}
    assert topics(client.recommend("u1", 50, query="green socks")) == {2, 3}
    assert client.recommend(query="gadren hose").corrected_query == "garden hose"
    assert topics(client.recommend(query="dog l", prefix=True)) == {5}
    assert not client.recommend("u1", query="?!").items
    client.upsert_items([messages.item("i2", {"title": "Green socks"})])
    assert ids(client.recommend(query="green socks"))[0] == "i2"
    assert "i2" not in ids(client.recommend(k=50, query="teas"))
    with pytest.raises(Exception, match="query has 300 characters, and the limit is 256"):
        client.recommend(query="x" * 300)


def test_amounts_dates_and_truths_compare_and_still_match_their_text(client):
    def meeting(filter):
        return set(ids(client.recommend(k=200, filter=filter)))

    assert meeting(messages.equal("price", 15)) == meeting(messages.equal("price", "15.00 USD"))
    assert meeting(messages.equal("stocked", True)) == meeting(messages.equal("stocked", "True"))
    first = messages.between("since", max=date(2024, 1, 1))
    assert meeting(first) == {"i0", "i28", "i56", "i84", "i112"}
    changed = {"since": date(2023, 5, 1), "stocked": False, "price": 500}
    client.upsert_items([messages.item("i1", changed)])
    dear = messages.between("price", 200)
    assert meeting(messages.all_of(first, messages.equal("stocked", False), dear)) == {"i1"}


@pytest.mark.parametrize("spelled", [list, str, lambda row: " ".join(map(str, row))])
def test_vectors_place_items_and_bad_ones_are_named(tmp_path, spelled):
    rng = np.random.default_rng(1)
    vectors = [(CENTRES[t] + rng.normal(0, 0.2, 8)).tolist() for t in topic_of().values()]
    vectors[5], vectors[7] = vectors[5][:6], [*vectors[7][:7], float("nan")]
    items = pd.DataFrame({"item": list(topic_of()), "look": list(map(spelled, vectors))})
    trained = nearkin.train(LOG, "spectral", items=items, dim=8, threads=1)
    short, unsound = trained.manifest.warnings
    assert "column look, 1 of 126 vectors have not the 8 numbers" in short
    assert "column look, 1 of 126 vectors have an entry that is not a finite" in unsound
    publish(tmp_path, trained)
    with serving(tmp_path) as client:
        assert topics(client.similar_items("unsold1", 5)) == {1}
        client.upsert_items([messages.item("fresh", {"look": CENTRES[4].tolist()})])
        assert topics(client.similar_items("fresh", 5)) == {4}
        with pytest.raises(Exception, match="look must be a list of 8 numbers"):
            client.upsert_items([messages.item("fresh", {"look": [1.0, 2.0]})])
        with pytest.raises(Exception, match="look must have entries within"):
            client.upsert_items([messages.item("fresh", {"look": [1e39] * 8})])
        with pytest.raises(Exception, match="Name it look"):
            client.upsert_items([messages.item("fresh", {"lok": [1.0, 2.0]})])


def test_columns_that_are_left_unread_in_whole_or_in_part_are_named():
    items = table().assign(eu="38.5 39.5 40.5 41.5", look=" ".join(["NaN"] * 8))
    items.loc[3, "price"] = "call us"
    warnings = nearkin.train(LOG, "spectral", items=items, dim=8, threads=1).manifest.warnings
    unsound, second, unread = warnings
    assert "column look, 126 of 126 vectors have an entry that is not a finite" in unsound
    assert "those of look, not eu" in second
    assert "column price, 1 of the values, such as 'call us'," in unread


def test_a_table_without_usable_text_trains_and_names_the_column():
    items = pd.DataFrame({"item": list(topic_of()), "name": "untitled", "note": None})
    (warning,) = nearkin.train(LOG, "spectral", items=items, dim=8, threads=1).manifest.warnings
    assert "no usable text. No word of title" in warning
