import itertools
import os
import subprocess
import sys

import pytest

import mishaps
from nearkin.jobs.job import run_job
from nearkin.plugin.registry import Registry
from nearkin.store.store import Store
from nearkin_proto.messages import event, item
from servers import eventually, ids, publish, refused, serving, trained

REGISTRY = Registry()
TIDY = {"CURRENT", "promotions.jsonl", "state.json", "versions", "lock", "staging.lock", "job.lock"}


@pytest.fixture(scope="module")
def survive(tmp_path_factory):
    """Runs a job that meets a mishap, checks the store and the server, and says how it ended."""
    store = tmp_path_factory.mktemp("store")
    stored = Store(store).model()
    command = [sys.executable, mishaps.__file__, store]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

    def survive(mishap, number):
        before = stored.live()
        print(mishap, number, file=jobs.stdin, flush=True)
        ending = jobs.stdout.readline().strip()
        lists = {n: stored.load(REGISTRY, n).recommend("u1").items for n in stored.versions()}
        live = stored.live()
        assert live in (before, max(lists))
        assert stored.promotions()[-1].version == live
        assert ids(client.recommend("u1")) == lists[live]
        run_job(mishaps.JOB, stored, REGISTRY)
        assert stored.previous() == live
        assert {path.name for path in stored.folder.iterdir()} <= TIDY
        return ending

    with subprocess.Popen(command, env=environment, **pipes) as jobs, serving(store) as client:
        eventually(stored.live)
        run_job(mishaps.JOB, stored, REGISTRY)
        yield survive


@pytest.mark.parametrize(("mishap", "ending"), [("kill", "killed"), ("full", "refused")])
def test_a_mishap_at_each_step_leaves_the_store_whole_and_the_server_answering(
    survive, mishap, ending
):
    endings = (survive(mishap, step) for step in itertools.count(1))
    cut_short = list(itertools.takewhile(lambda found: found != "done", endings))
    assert set(cut_short) == {ending}
    assert len(cut_short) > 25


@pytest.mark.parametrize("size", [0, 200, 700, 1200])
def test_a_write_that_fails_part_way_is_an_error_and_harms_nothing(survive, size):
    assert survive("limit", size) == "refused"


def test_a_server_starts_on_a_full_store_with_an_empty_pointer_and_refuses_writes(tmp_path):
    publish(tmp_path, trained())
    with serving(tmp_path) as client:
        client.upsert_items([item(ids(client.recommend("u1"))[0], hidden=True)])
        before = ids(client.recommend("u1"))
    (tmp_path / "default" / "CURRENT").write_text("")
    with mishaps.no_room(), serving(tmp_path) as client:
        assert ids(client.recommend("u1")) == before
        with refused("UNAVAILABLE", "File too large"):
            client.record_events([event("u1", "i1")])
