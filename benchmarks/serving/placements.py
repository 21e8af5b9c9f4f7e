"""What a placement with ten rules costs, and how long its report takes.

python benchmarks/serving/placements.py cost STORE [--attribute category]
python benchmarks/serving/placements.py report [--events postgresql://...]
"""

import argparse
import shutil
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import tomlkit
from load import Server, ask, nearkin_server

import nearkin
from nearkin.data.updates import Event
from nearkin.data.weighting import DAY, Weighting
from nearkin.events.database import Database
from nearkin.events.impressions import Impression, ImpressionLog, request_id
from nearkin.events.log import EventLog
from nearkin.placements.report import placement_report
from nearkin_proto import Client
from nearkin_proto.v1.recommender_pb2 import RecommendRequest

ROUNDS = 5
PLACEMENTS = 10
DAYS = 30
LISTS_AT_ONCE = 1000
CLICKED = 0.1  # the share of the lists; a fifth of those also lead to a purchase


def ten_rules(model: nearkin.Model, attribute: str) -> str:
    """Four pins, two promotions, two boosts and two buries.

    The boosts have the attribute's commonest values, which may overlap. The promotions have rarer
    ones, as a brand would be, so that a list seldom has enough of them by itself.
    """
    items = model.recommender.items
    values = Counter(
        value
        for own in items.attributes.values(attribute, np.arange(len(items)))
        for value in own
        if "|" not in value
    )
    common = [f"{attribute}={value}" for value, _ in values.most_common(20)]
    pinned = items.ids(np.linspace(0, len(items) - 1, 4).astype(int))
    dates = {"from": "2020-01-01", "until": "2120-01-01"}
    rules = [{"pin": item, "position": 2 + 3 * n, **dates} for n, item in enumerate(pinned)]
    rules += [{"promote": common[-1], "share": 0.2, **dates}, {"promote": common[-2], "share": 0.1}]
    rules += [
        {"boost": condition, "factor": factor}
        for condition, factor in zip(common[:4], (2, 1.5, 0.5, 0.2), strict=True)
    ]
    furnished = {"filter": f"{attribute}!=none", "attributes": ["title"]}
    placements = {"bare": {}, "rules": {"rules": rules}, "full": {**furnished, "rules": rules}}
    return tomlkit.dumps({"placements": placements})


def cpu_of_request(server: Server, users: list[str], callers: int, placement: str) -> float:
    """In milliseconds, up to when the last list is in the log."""
    before = server.cpu()
    traffic = ask(server, users, callers, 1.5, like=RecommendRequest(k=10, placement=placement))
    time.sleep(0.4)
    assert not traffic.failures, traffic.failures
    return 1000 * (server.cpu() - before) / len(traffic.replies)


def cost(store: Path, attribute: str) -> None:
    titles = {
        "": "no placement",
        "bare": "a placement without rules",
        "rules": "ten rules",
        "full": "ten rules, a filter and titles",
    }
    print("| callers | request | CPU ms | plain requests |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(store, Path(folder, "store"))
        model = nearkin.load(copy)
        users = list(model.trained.graph.users)
        with nearkin_server(copy) as server, Client(server.address) as client:
            client.set_placements(ten_rules(model, attribute))
            ask(server, users, 64, 3, like=RecommendRequest(placement="full"))
            for callers in 64, 1:
                rounds = np.array(
                    [
                        [cpu_of_request(server, users, callers, name) for name in titles]
                        for _ in range(ROUNDS)
                    ]
                )
                for title, cpu in zip(titles.values(), rounds.T, strict=True):
                    figures = f"{np.median(cpu):.2f} | {np.median(cpu / rounds[:, 0]):.2f}"
                    print(f"| {callers} | {title} | {figures} |", flush=True)
            assert not any(one.dropped for one in client.get_placement_report().placements)


def fill(log: EventLog, count: int) -> None:
    """Lists of ten items for 200,000 users, with their clicks and purchases."""
    rng = np.random.default_rng(0)
    items = [f"item{number}" for number in range(10)]
    times = np.linspace(time.time() - DAYS * DAY, time.time(), count)
    for part in times.reshape(-1, LISTS_AT_ONCE).tolist():
        users = rng.integers(200_000, size=len(part)).astype(str).tolist()
        places = rng.integers(PLACEMENTS, size=len(part)).tolist()
        lists = [
            Impression(request_id(when), "", "", user, when, 1, items, 0, placement=f"place{place}")
            for when, user, place in zip(part, users, places, strict=True)
        ]
        ImpressionLog(log).add(lists, {})
        clicked = lists[:: round(1 / CLICKED)]
        events = [Event(one.user, "item3", type="click", request_id=one[0]) for one in clicked]
        events += [
            Event(one.user, "item3", type="purchase", value=5, request_id=one.request_id)
            for one in clicked[::5]
        ]
        log.record(events)


def report(url: str | None, folder: Path | None, count: int) -> None:
    """A log that has lists already is not filled again."""
    with (
        tempfile.TemporaryDirectory() as empty,
        closing(Database(folder or Path(empty), url)) as database,
    ):
        log = EventLog(database, "benchmark")
        if not placement_report(log, Weighting()).placements:
            fill(log, count)
        seconds = []
        cpu_before = time.process_time()
        for _ in range(ROUNDS):
            start = time.perf_counter()
            found = placement_report(log, Weighting()).placements
            seconds.append(time.perf_counter() - start)
        cpu = (time.process_time() - cpu_before) / ROUNDS
    lists = sum(one.lists for one in found)
    events = sum(one.clicks + one.goals for one in found)
    print(f"{lists:,} lists and {events:,} events: {np.median(seconds):.2f} s, at best", end=" ")
    print(f"{min(seconds):.2f} s, with {cpu:.2f} CPU-seconds in this process.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["cost", "report"])
    parser.add_argument("store", nargs="?", type=Path, help="for report, a folder to keep the log")
    parser.add_argument("--attribute", default="category", help="a text attribute of the items")
    parser.add_argument("--events", metavar="URL", help="a database, in place of SQLite")
    parser.add_argument("--lists", type=int, default=1_000_000)
    arguments = parser.parse_args()
    if arguments.check == "cost":
        cost(arguments.store, arguments.attribute)
    else:
        report(arguments.events, arguments.store, arguments.lists)
