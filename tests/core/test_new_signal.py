"""A new kind of signal is one file. This one is that file."""

import csv
import json
from dataclasses import dataclass, replace

import numpy as np
import pytest

import nearkin
from logs import START, log_of
from methods import Svd
from nearkin import PluginError, StoreError
from nearkin.arrays import Floats
from nearkin.cli.app import main
from nearkin.scoring import part
from nearkin.scoring.signal import Signal
from servers import ids, serving


@dataclass(frozen=True, eq=False)
class Sequel(Signal):
    """How often an item came right after the last of the history."""

    kind = "sequel"
    table: Floats

    def checked(self, sizes):
        table = part.checked_array("a table", self.table, sizes.items, sizes.items)
        return replace(self, table=table)

    def scores(self, people):
        last = people.histories.latest(1)
        return last.matrix(np.ones(len(last.items), np.float32), len(self.table)) @ self.table


@dataclass(frozen=True)
class Sequels(Svd):
    worth: float = 1.0

    def fit(self, graph, run):
        events, table = graph.histories, np.zeros((len(graph.items),) * 2)
        follows = np.flatnonzero(np.diff(events.people) == 0)
        np.add.at(table, (events.items[follows], events.items[follows + 1]), 10 * self.worth)
        return replace(super().fit(graph, run), signals=(Sequel(table),))


# Each user reads six volumes of a series of thirty, and stops at another one.
LOG = log_of(
    *(
        (f"u{user}", f"v{(user + turn) % 30}", 1, START + 100 * turn + user)
        for user in range(90)
        for turn in range(6)
    )
)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    nearkin.save(nearkin.train(LOG, Sequels()), folder)
    return folder


def test_it_is_validated(store):
    assert nearkin.load(store).manifest.metrics.model["ndcg@20"] > 0.95
    with pytest.raises(PluginError, match="a table with NaN"):
        nearkin.train(LOG, Sequels(worth=np.nan))


def test_it_is_served_and_explained(store):
    with serving(store) as client:
        assert ids(client.recommend("u0", 1)) == ["v6"]
        assert ids(client.recommend(k=1, history=["v20", "v3"])) == ["v4"]
        [first] = client.recommend(k=1, history=["v3", "v20"], explain=True).items
    assert (first.id, first.because[0]) == ("v21", "v20")


def test_it_is_written_in_bulk(store, tmp_path):
    out = tmp_path / "lists.csv"
    with pytest.raises(SystemExit, match="0"):
        main(["recommend", "--all", "-k", "1", "--store", str(store), "--output", str(out)])
    lists = {row["user"]: row["item"] for row in csv.DictReader(out.read_text().splitlines())}
    assert lists == {f"u{user}": f"v{(user + 6) % 30}" for user in range(90)}


def test_a_reader_that_lacks_the_kind_refuses_the_version_by_its_name(store, monkeypatch):
    manifest = json.loads((store / "default/versions/1/manifest.json").read_text())
    assert "sequel" in manifest["kinds"]
    monkeypatch.delitem(part.kinds(), "sequel")
    with pytest.raises(StoreError, match="sequel"):
        nearkin.load(store)


def test_a_kind_cannot_be_taken_twice():
    with pytest.raises(TypeError, match="has the kind 'sequel' already"):

        class Usurper(part.Part):
            kind = "sequel"
