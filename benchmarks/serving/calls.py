"""What each call costs one caller: CPU ms of the server by gRPC and by HTTP, and of Python's API.

    python benchmarks/serving/calls.py STORE [--attribute NAME] [--seconds N]

The filter, the boosts and the cap are on an attribute of text. A call that the model cannot answer
is left out. The server works on a copy of the store.
"""

import argparse
import json
import shutil
import sys
import time
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import grpc
import numpy as np
from google.protobuf import json_format
from google.protobuf.message_factory import GetMessageClass
from load import HEALTH, free_port, nearkin_server

import nearkin
from nearkin_proto.v1 import recommender_pb2 as pb
from nearkin_server.http.api import path_of

sys.path.insert(0, str(Path(__file__).parents[1]))
from measure import measure

SERVICE = pb.DESCRIPTOR.services_by_name["Recommender"]
_DRAWN = 2000  # users and items


class Call(NamedTuple):
    method: str
    fields: Callable[[int], dict]  # of the nth request
    in_python: Callable[[int], object] | None = None


def calls_of(model, attribute):
    rng = np.random.default_rng(0)
    users = rng.choice(model.trained.graph.users.ids, _DRAWN).tolist()
    items = rng.choice(model.trained.graph.items.ids, _DRAWN).tolist()

    def listed(fields=lambda _: {}, in_python=None):
        in_python = in_python or fields
        return Call(
            "Recommend",
            lambda n: {"user": users[n]} | fields(n),
            lambda n: model.recommend(**{"user": users[n]} | in_python(n)),
        )

    def shelf(name, fields=lambda _: {}):
        return listed(
            lambda n: fields(n) | {"shelf": f"SHELF_{name.upper()}"},
            lambda n: fields(n) | {"shelf": name},
        )

    def session(n):
        return {"user": "", "history": items[n : n + 5]}

    calls = {
        "A top 10": listed(),
        "For a session of 5 items": listed(session),
        "For an anonymous user": listed(lambda _: {"user": ""}),
        "With `explain`": listed(lambda _: {"explain": True}),
        "With `diversity`": listed(lambda _: {"diversity": 0.3}),
        "A top 1,000": listed(lambda _: {"k": 1000}),
    }
    if attribute:
        attributes = model.recommender.items.attributes
        rows = model.recommender.items.rows(items)
        [value] = attributes.values(attribute, rows[:1])[0][-1:]
        equal = {"equal": {"attribute": attribute, "value": value}}
        same = nearkin.Equal(attribute, value)
        titles = [model.recommender.items.title(item) for item in items]
        calls |= {
            "With a filter": listed(lambda _: {"filter": equal}, lambda _: {"filter": same}),
            "With a boost": listed(
                lambda _: {"boosts": [{"filter": equal, "factor": 2}]},
                lambda _: {"boosts": [(same, 2)]},
            ),
            "With a cap": listed(
                lambda _: {"cap": {"attribute": attribute, "most": 3}},
                lambda _: {"cap": (attribute, 3)},
            ),
            "A search for two words": listed(lambda n: {"query": " ".join(titles[n].split()[:2])}),
        }
    calls |= {f"The shelf `{name}`": shelf(name) for name in ("again", "trending", "new")}
    return calls | {
        "The shelf `together`": shelf("together", session),
        "`SimilarItems`": Call(
            "SimilarItems", lambda n: {"item": items[n]}, lambda n: model.similar(items[n])
        ),
        "`SimilarUsers`, 100": Call(
            "SimilarUsers",
            lambda n: {"users": [users[n]], "k": 100},
            lambda n: model.similar_users(users[n], 100),
        ),
        "`Audience`, 100": Call(
            "Audience",
            lambda n: {"item": items[n], "k": 100},
            lambda n: model.audience(items[n], 100),
        ),
        "`Score` of 100": Call("Score", lambda n: {"user": users[n], "items": items[:100]}),
        "`GetVectors` of 1,000": Call("GetVectors", lambda _: {"users": users[:1000]}),
        "`RecommendBatch` of 100": Call(
            "RecommendBatch", lambda n: {"requests": [{"user": u} for u in users[n : n + 100]]}
        ),
        "`RecordEvents`, one": Call(
            "RecordEvents", lambda n: {"events": [{"user": users[-n], "item": items[-n]}]}
        ),
        "`UpsertItems`, one": Call(
            "UpsertItems", lambda n: {"items": [{"id": items[n], "hidden": False}]}
        ),
    }


def cost_of(send, cpu, seconds):
    """Milliseconds. The first two calls may fill a cache, and do not count."""
    send(0)
    send(1)
    before = cpu()
    until = time.perf_counter() + seconds
    for count in range(1, _DRAWN // 2):
        send(1 + count)
        if time.perf_counter() > until:
            break
    return 1000 * (cpu() - before) / count


def by_grpc(channel, call):
    method = SERVICE.methods_by_name[call.method]
    kind = GetMessageClass(method.input_type)
    path = f"/{SERVICE.full_name}/{method.name}"

    def send(number):
        body = json_format.ParseDict(call.fields(number), kind()).SerializeToString()
        if method.server_streaming:
            assert list(channel.unary_stream(path)(body))
        else:
            channel.unary_unary(path)(body)

    return send


def by_http(port, call):
    connection = HTTPConnection("127.0.0.1", port)

    def send(number):
        path = path_of(SERVICE.methods_by_name[call.method])
        connection.request("POST", path, json.dumps(call.fields(number)))
        reply = connection.getresponse()
        body = reply.read()
        assert reply.status == 200, body

    return send


def report(store, attribute, seconds):
    model = nearkin.load(store)
    port = free_port()
    print("| call | gRPC | HTTP | Python |\n|---|---|---|---|")
    with (
        nearkin_server(store, "--http-port", port) as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        started = f"{server.cpu():.1f} CPU-seconds to start, and {server.memory():.0f} MiB"
        health = cost_of(lambda _: channel.unary_unary(HEALTH)(b""), server.cpu, seconds)
        print(f"| A health check | {health:.2f} | | |")
        for title, call in calls_of(model, attribute).items():
            try:
                costs = [cost_of(by_grpc(channel, call), server.cpu, seconds)]
            except grpc.RpcError as error:
                print(f"{title}: {error.details()}", file=sys.stderr)
                continue
            costs.append(cost_of(by_http(port, call), server.cpu, seconds))
            if call.in_python:
                costs.append(cost_of(call.in_python, time.thread_time, seconds))
            cells = [*(f"{cost:.2f}" for cost in costs), ""][:3]
            print("|", " | ".join([title, *cells]), "|", flush=True)
    user = model.trained.graph.users[0]
    command = measure([sys.executable, "-m", "nearkin", "recommend", user, "--store", store])
    print(f"\nThe server takes {started}. `nearkin recommend` takes {command.cpu:.1f} CPU-seconds.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--attribute")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each figure")
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        copy = shutil.copytree(given.store, Path(folder) / "store")
        report(copy, given.attribute, given.seconds)
