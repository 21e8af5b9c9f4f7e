"""What the live state costs: for one more event, for a deletion, and at the start of a server.

    python benchmarks/serving/live_state.py [WORK]

WORK keeps the stores, which take a few minutes to make. Times are CPU. The models are made up and
have no ranker: the counters are the same without one. An event's cost covers storing it, reading it
back and counting it. A deletion's is that for which requests wait, and not the recount.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import nearkin
from nearkin.data.updates import Event
from nearkin.store.store import Store
from nearkin.store.with_log import open_log

sys.path.insert(0, str(Path(__file__).parents[1]))
from serving.load import nearkin_server

USERS = 200_000
SIZES = (10_000, 1000), (10_000, 1_000_000), (1_000_000, 1000)  # items, and logged events
SINGLE_EVENTS = 200
DELETIONS = 5
RNG = np.random.default_rng(0)


def events(count, items):
    """Of users at random, on items with a long tail."""
    users = RNG.integers(USERS, size=count)
    rows = (items ** RNG.random(count)).astype(int) - 1
    return [Event(f"u{user}", f"i{row}") for user, row in zip(users, rows, strict=True)]


def store_with(items, logged, work):
    store = work / f"{items}-{logged}"
    if store.exists():
        return store
    rows = np.arange(items)
    log = nearkin.Interactions.from_columns(
        [f"u{row % USERS}" for row in rows], [f"i{row}" for row in rows]
    )
    nearkin.save(nearkin.train(log, "popular", index="exact"), store, force=True)
    with open_log(Store(store).model()) as event_log:
        for _ in range(logged // 1000):
            event_log.record(events(1000, items))
    return store


def start(store):
    with nearkin_server(store) as server:
        return np.array([server.cpu(), server.memory()])


def milliseconds_of_writes(store, items):
    """For an event; for the first deletion, which hashes every id; and for a later deletion."""
    model = nearkin.load(store)
    state = model.recommender.state

    def cost(write, argument):
        nonlocal state
        began = time.process_time()
        write(argument)
        state = state.updated_quickly(log.after_training(model.manifest.mark, state.updates))
        return 1000 * (time.process_time() - began)

    with open_log(Store(store).model()) as log:
        recorded = events(SINGLE_EVENTS, items)
        each = np.mean([cost(log.record, [event]) for event in recorded])
        first, *later = [cost(log.delete_user, event.user) for event in recorded[:DELETIONS]]
    return each, first, np.mean(later)


def main(work):
    print(
        "| items | logged events | ms for one more | ms for the first deletion, a later one "
        "| start: more s, more MiB |"
    )
    for items, logged in SIZES:
        store = store_with(items, logged, work)
        each, first, later = milliseconds_of_writes(store, items)  # it may have to compile, too
        cells = [f"{items:,}", f"{logged:,}", f"{each:.1f}", f"{first:.0f}, {later:.0f}", ""]
        if logged > 1000:
            fewest = store_with(items, 1000, work)
            start(fewest)
            seconds, mebibytes = start(store) - start(fewest)
            cells[-1] = f"{seconds:.1f}, {mebibytes:.0f}"
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
