"""The program without the libraries that the Dockerfile leaves out of its serving target."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nearkin
from images import serving_path
from nearkin_proto import Client
from nearkin_proto.messages import event
from servers import ids, refused, serve_program
from web import fetch

ROOT = Path(__file__).parents[2]


@pytest.fixture
def store(tmp_path, monkeypatch):
    """From here on, a new process cannot import them."""
    monkeypatch.setenv("PYTHONPATH", serving_path(tmp_path))
    shutil.unpack_archive(max(ROOT.glob("tests/release/stores/*.zip")), tmp_path / "store")
    return tmp_path / "store"


def test_it_serves_each_kind_of_model_and_says_which_image_trains(store):
    orders, products = (ROOT / "examples" / name for name in ("orders.csv", "products.csv"))
    nearkin.save(nearkin.train(orders, items=products, threads=1), store, "shop")
    nearkin.save(nearkin.train(orders, "sasrec", dim=8, layers=1, epochs=1), store, "sequence")
    with serve_program(store, "--http-port", 0) as server, Client(server.address) as client:
        url = server.stdout.readline().split()[-1]
        names = [model.name for model in client.list_models()]
        for client.model in names:
            client.record_events([event("newcomer", ids(client.recommend())[0])])
            expected = nearkin.load(store, client.model).recommend("newcomer").items
            assert ids(client.recommend("newcomer", explain=True)) == expected
        assert fetch(f"{url}/models/shop/map").status == 200
        with refused("FAILED_PRECONDITION", "nearkin:full"):
            list(client.train(client.upload(orders)))


@pytest.mark.parametrize("command", ["train log.csv", "evaluate log.csv", "plot v --output v.png"])
def test_a_command_that_it_cannot_run_says_which_image_does(store, command):
    program = sys.executable, "-m", "nearkin", *command.split()
    done = subprocess.run(program, cwd=store, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "nearkin:full" in done.stderr
