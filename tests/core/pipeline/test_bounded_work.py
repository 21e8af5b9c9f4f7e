"""Nothing loops in Python over the catalogue, an item's users, the upserts or the logged events.

Lines are counted and not seconds, so a busy machine changes nothing.
"""

import tracemalloc
from functools import cache

import pyarrow as pa
import pytest

import nearkin
from costs import lines_of
from logs import planted
from methods import Svd
from nearkin import Catalog, OneOf
from nearkin.data.updates import Event, ItemChange
from nearkin.pipeline.warming import warm
from updates import Following

FEW, MANY = 2000, 6000


@cache
def trained(items):
    log = planted(items=items, events=60)
    catalog = Catalog(log.items, pa.table({"shelf": [f"s{int(i[1:]) % 6}" for i in log.items]}))
    return nearkin.train(log, Svd(), items=catalog, threads=1)


def a_cap_that_cannot_be_filled(model, size):
    return lambda: model.recommend("u1", cap=("shelf", 1), diversity=0.5)


def one_more_user_of_a_new_item(model, size):
    users = (f"u{n}" for n in range(2 * size))
    model.log.upsert([ItemChange("new")])
    model.log.record([Event(next(users), "new") for _ in range(size)])
    return lambda: (model.log.record([Event(next(users), "new")]), model.recommend("u1"))


def one_more_upsert_and_a_filter(model, size):
    changes = (ItemChange(f"new{n}", {"shelf": f"s{n}"}) for n in range(2 * size))
    model.log.upsert([next(changes) for _ in range(size)])
    wanted = OneOf("shelf", ["s1", "s7"])
    return lambda: (model.log.upsert([next(changes)]), model.recommend("u1", filter=wanted))


def warming_a_version(model, size):
    model.log.record([Event(f"new{n}", model.trained.graph.items[0]) for n in range(size)])
    recommender = model.recommender
    return lambda: warm(recommender)


def reading_the_log(model, size):
    model.log.record([Event(f"u{n % 50}", f"i{n % 70}") for n in range(size)])
    return lambda: model.recommender.of(model.trained, model.log.since())


@pytest.mark.parametrize(
    "prepare",
    [
        a_cap_that_cannot_be_filled,
        one_more_user_of_a_new_item,
        one_more_upsert_and_a_filter,
        warming_a_version,
        reading_the_log,
    ],
)
def test_thrice_the_data_takes_hardly_more_python(prepare, tmp_path_factory):
    lines = []
    for size in FEW, MANY:
        work = prepare(Following(trained(size), tmp_path_factory.mktemp("log")), size)
        work()  # what is built on first use does not count
        lines.append(lines_of(work))
    assert lines[1] - lines[0] < (MANY - FEW) / 2


def test_reasons_for_a_long_list_weigh_only_a_part_of_a_long_history():
    model, history = trained(MANY), [f"i{n}" for n in range(MANY)]
    tracemalloc.start()
    try:
        answer = model.recommend(history=history, k=1000, include_seen=True, explain=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sum(map(bool, answer.because)) > 900
    assert peak < 1000 * MANY  # a quarter of one float for each pair
