"""The chart of quality in service."""

import pytest

from logs import planted
from nearkin.jobs.job import Job, run_job
from nearkin.plugin.registry import Registry
from nearkin.store.store import Store
from nearkin.training.recipe import PluginChoice, Recipe
from nearkin_proto.messages import event
from nearkin_server.console.charts import Column, line_chart
from servers import eventually, serving

PAGE = "/models/default/quality"


@pytest.fixture
def client(store):
    with serving(store, http_port=0) as client:
        yield client


def test_without_events_it_says_that_there_are_too_few(visitor):
    visitor.open(PAGE)
    assert visitor.texts("#verdict")[0].startswith("There are too few events to tell")


def test_each_version_has_its_own_events_though_nobody_looked_in_its_time(visitor, client, store):
    tastes = planted(users=50, events=6, seed=5)
    pairs = zip(tastes.user, tastes.item, strict=True)
    for user, item in pairs:
        client.record_events([event(f"new{user}", tastes.items[item])])
    job = Job(planted(), recipe=Recipe(method=PluginChoice("popular")), force=True)
    run_job(job, Store(store).model(), Registry())
    eventually(lambda: client.recommend().version == 2)
    client.record_events([event(f"fan{n}", f"i{n % 2}") for n in range(200)])

    visitor.open(PAGE)
    eventually(lambda: visitor.texts(".chart text.band") == ["v1", "v2"])
    assert visitor.texts("#verdict") == ['The model loses to "clicked lately".']
    assert visitor.texts(".chart .legend li") == ["Model", "Popularity", "Clicked lately"]
    assert visitor.texts("#figures .measure .note") == ["200 users", "50 users"]
    assert len(visitor.all(".chart .colour-0 circle")) == 3 + 2
    assert len(visitor.all(".chart .colour-0 line")) == 2 + 1


@pytest.mark.parametrize(
    ("values", "grid", "heights"),
    [
        ([1, 7], ["0", "2", "4", "6", "8"], [87.5, 12.5]),
        ([0], ["0", "1"], [100]),
        ([-5000, 15000], ["-5,000", "0", "5,000", "10,000", "15,000"], [100, 0]),
    ],
)
def test_a_chart_holds_zero_and_all_its_values(values, grid, heights):
    chart = line_chart([Column("a day", {"value": value}) for value in values])
    assert [tick.text for tick in chart.grid] == grid
    assert [point.y for point in chart.series["value"]] == heights
