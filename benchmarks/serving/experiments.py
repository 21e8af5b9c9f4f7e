"""How often an experiment's report is wrong, and what an experiment costs.

python benchmarks/serving/experiments.py trials
python benchmarks/serving/experiments.py cost STORE...
python benchmarks/serving/experiments.py report
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from load import ask, nearkin_server

import nearkin
from nearkin.data.updates import Event
from nearkin.events.database import Database
from nearkin.events.impressions import Impression, ImpressionLog, request_id
from nearkin.events.log import EventLog
from nearkin.experiments.counting import Counts, count
from nearkin.experiments.report import report as report_of
from nearkin.experiments.statistics import capped_sums
from nearkin.plugin.registry import Registry
from nearkin.store.experiment import Arm, Experiment
from nearkin.store.store import Store
from nearkin_proto import Client

TRIALS, DAYS, ROUNDS = 1000, 30, 7


class Day(NamedTuple):
    """One arm so far: its users, and each buyer's value and events on shown items."""

    users: int
    value: np.ndarray
    hits: np.ndarray


def counted(arms: dict[str, Day]) -> dict[str, Counts]:
    value = capped_sums({name: day.value for name, day in arms.items()})
    hits = capped_sums({name: day.hits for name, day in arms.items()})
    return {
        name: Counts(
            day.users,
            users_by_type={"purchase": int(np.count_nonzero(day.value))},
            on_shown=hits[name],
            value=value[name],
        )
        for name, day in arms.items()
    }


def days(rng: np.random.Generator, users: int, buyers: float) -> Iterator[Day]:
    """One arm after each day. Buyers spend on the day that they come, and on some later ones."""
    arrived = rng.multinomial(users, [1 / DAYS] * DAYS)
    first = np.arange(DAYS).repeat(rng.binomial(arrived, buyers))[:, None]
    again = (np.arange(DAYS) > first) & (rng.random((len(first), DAYS)) < 0.05)
    buys = again | (np.arange(DAYS) == first)
    spent = (buys * rng.lognormal(3, 1.2, buys.shape)).cumsum(axis=1)
    shown = (buys & (rng.random(buys.shape) < 0.3)).cumsum(axis=1)
    for so_far, value, hits in zip(arrived.cumsum().tolist(), spent.T, shown.T, strict=True):
        yield Day(so_far, value, hits)


def trials() -> None:
    print("| arms | users | who buys | ever names a winner |\n" + "|---" * 4 + "|")
    for shares, users, buyers in (
        ((50, 50), 80_000, (0.05, 0.05)),
        ((50, 50), 2_000, (0.05, 0.05)),
        ((95, 5), 80_000, (0.005, 0.005)),
        ((25, 25, 25, 25), 80_000, (0.05,) * 4),
        ((50, 50), 80_000, (0.05, 0.06)),
    ):
        experiment = Experiment.new("e", (Arm(str(n), s) for n, s in enumerate(shares, 1)))
        names, rng = [arm.name for arm in experiment.arms], np.random.default_rng(0)
        named = np.zeros((TRIALS, DAYS), bool)
        for trial in range(TRIALS):
            sizes = rng.multinomial(users, np.divide(shares, 100))
            arms = (days(rng, *arm) for arm in zip(sizes, buyers, strict=True))
            for day, counts in enumerate(zip(*arms, strict=True)):
                by_arm = counted(dict(zip(names, counts, strict=True)))
                winner = report_of(experiment, by_arm).winner
                named[trial, day] = winner == names[-1] if len(set(buyers)) > 1 else bool(winner)
        cells = shares, f"{users:,}", buyers, f"{named.any(1).mean():.1%}"
        print("", *cells, "", sep=" | ", flush=True)


def cost(stores: Sequence[Path]) -> None:
    """Both arms are copies of one version, so only the experiment itself costs anything."""
    print("| store | callers | CPU ms without | with | added |\n|---|---|---|---|---|")
    for store in stores:
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copytree(store, Path(folder, "store"))
            model = nearkin.load(copy)
            twin, users = (
                Store(copy).model().add(model, Registry()),
                list(model.trained.graph.users),
            )
            with nearkin_server(copy) as server, Client(server.address) as client:

                def cpu(callers: int, users: list[str] = users) -> float:
                    ask(server, users, callers, 0.5)
                    before, traffic = server.cpu(), ask(server, users, callers, 2.0)
                    assert not traffic.failures
                    return 1000 * (server.cpu() - before) / len(traffic.replies)

                rounds = []
                for turn in range(ROUNDS):
                    without = cpu(64), cpu(1)
                    client.start_experiment(f"cost-{turn}", {"live": 50, twin: 50})
                    rounds.append((without, (cpu(64), cpu(1))))
                    assert not any(arm.dropped for arm in client.get_experiment().arms)
                    client.stop_experiment()
        for callers, (off, on) in zip((64, 1), np.transpose(rounds), strict=True):
            figures = f"{np.median(off):.2f} | {np.median(on):.2f} | {np.median(on / off) - 1:.1%}"
            print(f"| {store.name} | {callers} | {figures} |", flush=True)


def report() -> None:
    """A million lists for 200,000 users, and 200,000 events."""
    experiment = Experiment.new("e", [Arm("live", 50), Arm("popular", 50)])
    rng, items = np.random.default_rng(0), [f"item{number}" for number in range(10)]
    with tempfile.TemporaryDirectory() as folder:
        log = EventLog(Database(Path(folder)), "default")
        for users in rng.integers(200_000, size=(1000, 1000)).astype(str).tolist():
            now, arms = time.time(), ((experiment.arm_of(user).name, user) for user in users)
            lists = [
                Impression(request_id(now), experiment.id, *one, now, 1, items, 0) for one in arms
            ]
            ImpressionLog(log).add(lists, {})
            log.record([Event(user, "item3", type="buy", value=5) for user in users[:200]])
        start = time.process_time()
        count(log, experiment)
        seconds, size = time.process_time() - start, Path(folder, "events.sqlite").stat().st_size
    print(f"A report takes {seconds:.1f} CPU-seconds, and the log {size / 2**20:.0f} MiB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["trials", "cost", "report"])
    parser.add_argument("stores", nargs="*", type=Path)
    arguments = parser.parse_args()
    {"trials": trials, "cost": lambda: cost(arguments.stores), "report": report}[arguments.check]()
