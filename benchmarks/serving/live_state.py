"""What the live state costs: for one more event, and at the start of a server.

    python benchmarks/serving/live_state.py

Times are CPU. The models are made up and have no ranker: the counters are the same without one.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import nearkin
from nearkin.data.updates import Event
from nearkin.pipeline.recommender import Recommender
from nearkin.store.current import open_log
from nearkin.store.store import Store

sys.path.insert(0, str(Path(__file__).parents[1]))
from serving.load import nearkin_server

USERS = 200_000
SINGLE_EVENTS = 300
RNG = np.random.default_rng(0)


def events(count, items):
    """Of users at random, on items with a long tail."""
    users = RNG.integers(USERS, size=count)
    rows = (items ** RNG.random(count)).astype(int) - 1
    return [Event(f"u{user}", f"i{row}") for user, row in zip(users, rows, strict=True)]


def stored_model(items, store):
    rows = np.arange(items)
    log = nearkin.Interactions.from_columns(
        [f"u{row % USERS}" for row in rows], [f"i{row}" for row in rows]
    )
    nearkin.save(nearkin.train(log, "popular", index="exact"), store, force=True)
    return nearkin.load(store)


def start(store):
    with nearkin_server(store) as server:
        return np.array([server.cpu(), server.memory()])


def one_more_event(model, log, items):
    """Microseconds to bring the state up to date, apart from reading the log."""
    updates = log.after_training(model.manifest.mark)
    began = time.process_time()
    recommender = Recommender.of(model.trained, updates)
    at_once = time.process_time() - began
    seconds = []
    for event in events(SINGLE_EVENTS, items):
        log.record([event])
        updates = log.after_training(model.manifest.mark, updates)
        began = time.process_time()
        recommender = recommender.updated(updates)
        seconds.append(time.process_time() - began)
    return 1e6 * np.mean(seconds), at_once


def main():
    print("| items | logged events | µs for one more | s to count all | start: more s, more MiB |")
    for items, logged in (10_000, [1000, 1_000_000]), (1_000_000, [1000]):
        with TemporaryDirectory() as folder:
            model = stored_model(items, folder)
            start(folder)  # it may have to compile
            empty = start(folder)
            with open_log(Store(folder).model("default")) as log:
                for count in logged:
                    for _ in range(count // 1000):
                        log.record(events(1000, items))
                    seconds, mebibytes = start(folder) - empty
                    each, at_once = one_more_event(model, log, items)
                    cells = f"{each:.0f}", f"{at_once:.1f}", f"{seconds:.1f}, {mebibytes:.0f}"
                    print(f"| {items:,} | {count:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
