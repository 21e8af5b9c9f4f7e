"""No request waits for the compiler, and the serving image starts without it."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import grpc
import pandas as pd
import pytest

import nearkin
from images import DOCKERFILE, serving_path
from logs import routes
from nearkin.query.shelf import Shelf
from nearkin_proto import Client
from nearkin_proto.messages import between, event, item
from servers import ids

ROOT = Path(__file__).parents[2]
STORES = Path(__file__).with_name("stores")
PINNED = {
    "format-1": ["dot", "mlp"],
    "format-2": ["ranked"],
    "format-2-parts": ["shop", "reads", "blend", "ease", "small", "sequence"],
}
MODELS = [(archive, name) for archive, names in PINNED.items() for name in names]
CHEAP = between("price", max=9)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """A folder with what the Dockerfile puts beside the installed packages, and its variables."""
    folder = tmp_path_factory.mktemp("image")
    cpu = re.search(r"ARG KERNEL_CPU=(.*)", DOCKERFILE)[1]
    variables = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": ""}
    variables["NUMBA_OPT"] = "0"  # the same kernels, compiled sooner
    variables["PYTHONPATH"] = serving_path(folder)
    shutil.copy(ROOT / "image/start.sh", folder)
    subprocess.run(
        [sys.executable, ROOT / "image/compile_kernels.py", *STORES.glob("*.zip")],
        env=variables | {"NUMBA_CACHE_DIR": str(folder / "kernels")},
        check=True,
    )
    return folder, variables


def ask_for_every_list(client):
    for user in "u1", "u5", "newcomer", "":
        for history in [], ["i1", "novel", "untitled"]:
            for shelf in "", *Shelf:
                ask = {"user": user, "history": history, "shelf": shelf}
                with unless_the_model_lacks_it():
                    client.recommend(**ask, explain=True)
                    client.recommend(**ask, filter=CHEAP, include_seen=True)
            ask = {"user": user, "history": history}
            client.recommend(**ask, boosts=[(CHEAP, 3)], diversity=0.5, cap=("price", 1))
            client.recommend(**ask, k=500, offset=20, exclude=["i2"], segment="de")
            client.recommend(**ask, only=["i4", "novel"], explain=True)
            client.recommend(**ask, query="line")
            client.recommend(**ask, query="lnie 1", prefix=True, filter=CHEAP)
            client.score(user, ["i0", "i4"], history=history)
    list(client.recommend_batch([f"u{number}" for number in range(40)]))


@contextmanager
def unless_the_model_lacks_it():
    try:
        yield
    except grpc.RpcError as error:
        if not re.search("The shelf .* needs|was trained before", error.details()):
            raise


def ask_about(client, items):
    for one in items:
        client.similar_items(one)
        client.similar_items(one, filter=CHEAP)
        client.score("u0", [one])
    client.audience(items[-1])
    client.get_vectors(users=["u0", "u1", "u5", "newcomer"], items=items)


def use_in_every_way(client):
    client.upsert_items([item("i0", {"price": 1, "title": "line 1"})])
    ask_for_every_list(client)
    ask_about(client, ["i0"])

    client.upsert_items([item("novel", {"price": 2, "title": "line 3"}), item("i3", hidden=True)])
    ask_about(client, ["novel"])
    everything = set(ids(client.recommend("u5", 1000, include_seen=True)))
    had = min(everything - set(ids(client.recommend("u5", 1000, include_seen=False))))
    liked = [
        event(user, one) for user in ("u0", "u7", "newcomer") for one in ("i1", "novel", "untitled")
    ]
    disliked = [event("u1", one, effect="dislike") for one in ("i1", "novel")]
    client.record_events([*liked, *disliked, event("u5", had, effect="undo")])
    ask_for_every_list(client)
    ask_about(client, ["i1", "novel", "untitled"])

    client.delete_user("u7")
    client.recommend("u0")


def assert_never_compiles(image, store, scratch):
    """Each model has a server of its own, or another's warming would stand in for its own."""
    folder, variables = image
    variables = variables | {
        "NUMBA_CACHE_DIR": str(scratch / "kernels"),
        "NUMBA_DEBUG_CACHE": "1",  # numba prints each use of its cache
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONUNBUFFERED": "1",
    }
    command = "sh", folder / "start.sh", "serve", "--store", store, "--port", "0"
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as server:
        try:
            at_start = ""
            line = server.stdout.readline()
            while line.startswith("[cache]"):
                at_start += line
                line = server.stdout.readline()
            with Client(line.split()[-1]) as client:
                [model] = client.list_models()
                client.model = model.name
                use_in_every_way(client)
        finally:
            server.terminate()
        when_ready = server.stdout.read()
    assert "data loaded" in at_start
    assert "data saved" not in at_start, at_start
    assert "[cache]" not in when_ready, when_ready


@pytest.mark.parametrize(("archive", "name"), MODELS)
def test_a_server_of_an_old_model_never_compiles(image, archive, name, tmp_path):
    store = tmp_path / "store"
    shutil.unpack_archive(STORES / f"{archive}.zip", store)
    for versions in list(store.glob("*/versions")):
        if versions.parent.name != name:
            shutil.rmtree(versions.parent)
    assert_never_compiles(image, store, tmp_path)


def test_a_server_of_a_ranked_model_with_titles_never_compiles(image, tmp_path):
    numbers = range(130)
    items = pd.DataFrame({"item": [f"i{number}" for number in numbers], "price": numbers})
    items["title"] = [f"line {number // 5}" for number in numbers]
    model = nearkin.train(routes(300, 120, 8), items=items, dim=4, include_seen=True, threads=1)
    assert model.trained.ranker.features.is_live
    nearkin.save(model, tmp_path / "store")
    assert_never_compiles(image, tmp_path / "store", tmp_path)
