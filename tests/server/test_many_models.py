"""A server with many models: what each costs while nothing happens, and that all are followed."""

import resource
import shutil
import subprocess
from collections import Counter

import psutil
import pytest
from sqlalchemy import Engine, event

from nearkin.data.updates import Event
from nearkin.store.in_folder import FolderStorage
from nearkin.store.store import Store
from nearkin.store.with_log import open_log
from nearkin_proto import Client
from nearkin_server.monitoring.health import Health
from servers import eventually, ids, publish, serve_command, serving, trained
from web import fetch

NAMES = [f"shop{number}" for number in range(50)]


@pytest.fixture
def many(tmp_path):
    publish(tmp_path, trained(), NAMES[0])
    for name in NAMES[1:]:
        shutil.copytree(tmp_path / NAMES[0], tmp_path / name)
    return tmp_path


def test_fifty_models_are_served_under_a_limit_of_1024_descriptors(many):
    command = serve_command(many, "--port", 0, "--http-port", 0)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (1024, 1024))
            address = server.stdout.readline().split()[-1]
            url = server.stdout.readline().split()[-1]
            for name in NAMES:
                with Client(address, model=name) as client:
                    assert ids(client.recommend("u1")) == trained().recommend("u1").items
            assert fetch(f"{url}/readyz").json == {"status": "ready"}
            assert psutil.Process(server.pid).num_fds() < 1024 / 3  # the rest is for connections
        finally:
            server.kill()


def test_an_idle_look_reads_as_much_for_fifty_models_as_for_a_few(many, monkeypatch):
    counts = Counter()

    def counted(name, function):
        return lambda *arguments: counts.update([name]) or function(*arguments)

    with open_log(Store(many).model(NAMES[0])) as log:
        log.record([Event("u1", "i1")])
    monkeypatch.setattr(FolderStorage, "state", counted("states", FolderStorage.state))
    monkeypatch.setattr(Health, "update", counted("looks", Health.update))  # it has their pace
    count_query = counted("queries", lambda *_: None)
    event.listen(Engine, "before_cursor_execute", count_query)
    try:
        with serving(many):
            eventually(lambda: counts["looks"] >= 8)
            counts.clear()
            eventually(lambda: counts["looks"] >= 12)
            idle = counts.copy()
    finally:
        event.remove(Engine, "before_cursor_execute", count_query)
    assert idle["queries"] < 5 * idle["looks"]
    assert idle["states"] < len(NAMES) * idle["looks"]


def test_among_many_models_another_programs_writes_and_a_change_by_hand_are_taken_up(many):
    with serving(many) as client:
        client.model = NAMES[7]
        best = ids(client.recommend("u1"))[0]
        with open_log(Store(many).model(client.model)) as log:
            log.record([Event("u1", best)])
        eventually(lambda: best not in ids(client.recommend("u1")))
        publish(many, trained(seed=1), client.model)
        eventually(lambda: client.recommend("u1").version == 2)
        (many / client.model / "CURRENT").write_text("1\n")
        eventually(lambda: client.recommend("u1").version == 1)
