"""What an items table costs: memory in training, and calls beside those of a model without it.

    python benchmarks/serving/items.py WORK [TITLES]

The table has so many titles, 100,000 unless given, of eight words with Zipf's frequencies. The log
has three events for each title, or a million if that is more. About half of the items have none.
"""

import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from load import nearkin_server

sys.path.insert(0, str(Path(__file__).parents[1]))
sys.path.insert(0, str(Path(__file__).parents[1] / "scale"))
from planted import TASTES, Planted

from measure import measure
from nearkin_proto import Client, messages

CALLS = 300
_WORDS = 50_000
_SYLLABLES = [consonant + vowel for consonant in "bcdfghklmnprtvwz" for vowel in "aeiou"]


@cache
def word(rank):
    """Of two to four syllables. The commoner words are the shorter."""
    rng = np.random.default_rng(rank)
    syllables = 2 + (rank > 300) + (rank > 10_000)
    return "".join(rng.choice(_SYLLABLES, syllables))


def titles(count, rng):
    ranks = (_WORDS ** rng.random((count, 8))).astype(int)
    return [" ".join(map(word, row)) for row in ranks.tolist()]


def write(work, count, events, rng):
    work.mkdir(parents=True, exist_ok=True)
    Planted(events).write(work / "log.parquet")
    log = pd.read_parquet(work / "log.parquet")
    kinds = count // 2 // (log.item.max() + 1)  # each planted item stands for so many
    log["item"] += (log.item.max() + 1) * (log.user % kinds)
    log.to_parquet(work / "log.parquet")
    items = pd.DataFrame({"item": range(count), "title": titles(count, rng)})
    items.assign(shelf=[f"s{n % TASTES}" for n in range(count)]).to_parquet(work / "items.parquet")


def time_calls(server, calls):
    for name, call in calls.items():
        call(CALLS)
        cpu = server.cpu()
        start = time.perf_counter()
        for number in range(CALLS):
            call(number)
        spent = np.array([server.cpu() - cpu, time.perf_counter() - start]) * 1000 / CALLS
        print(f"{name}: {spent[0]:.2f} CPU ms, {spent[1]:.1f} ms", flush=True)


def main(work, count=100_000):
    work = Path(work)
    count = int(float(count))
    rng = np.random.default_rng(0)
    write(work, count, max(3 * count, 10**6), rng)
    train = [sys.executable, "-m", "nearkin", "train", work / "log.parquet", "--force"]
    for name, flags in ("without", []), ("with", ["--items", work / "items.parquet"]):
        cost = measure([*train, *flags, "--store", work / name])
        print(f"Training {name} the table: {cost.cpu:.0f} CPU s, {cost.memory:.1f} GiB", flush=True)
    with nearkin_server(work / "without") as server, Client(server.address) as client:
        time_calls(server, {"a top 10 without the table": lambda n: client.recommend(str(n))})
    new = titles(CALLS + 1, rng)
    with nearkin_server(work / "with") as server, Client(server.address) as client:
        calls = {
            "a top 10": lambda n: client.recommend(str(n)),
            "an upsert": lambda n: client.upsert_items([messages.item(f"n{n}", {"title": new[n]})]),
        }
        time_calls(server, calls)


if __name__ == "__main__":
    main(*sys.argv[1:])
