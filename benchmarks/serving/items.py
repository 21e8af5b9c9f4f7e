"""What an items table costs: memory in training, and calls beside those of a model without it.

    python benchmarks/serving/items.py WORK [TITLES]

The table has so many titles, 100,000 unless given, of eight words with Zipf's frequencies. The log
has three events for each title, or a million if that is more. About half of the items have none.
Stores that are already in WORK are used again.
"""

import shutil
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from load import nearkin_server

sys.path.insert(0, str(Path(__file__).parents[1]))
sys.path.insert(0, str(Path(__file__).parents[1] / "scale"))
from planted import TASTES, Planted

from measure import measure
from nearkin_proto import Client, messages

CALLS = 500
_ROUNDS = 10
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


def report_calls(calls):
    """Print each call's server CPU time, and that as a multiple of the first call's.

    `calls` has a server and a function of the call's number, by name. They take turns, so that all
    meet the same state of the machine.
    """
    rounds = {name: [] for name in calls}
    for numbers in np.array_split(np.arange(CALLS), _ROUNDS):
        for name, (server, call) in calls.items():
            call(CALLS)
            before = server.cpu()
            for number in numbers.tolist():
                call(number)
            rounds[name].append(1000 * (server.cpu() - before) / len(numbers))
    first = next(iter(rounds.values()))
    for name, costs in rounds.items():
        multiple = np.median(np.divide(costs, first))
        print(f"| {name} | {np.median(costs):.2f} | {multiple:.2f} |", flush=True)


def train(work, count):
    write(work, count, max(3 * count, 10**6), np.random.default_rng(0))
    command = [sys.executable, "-m", "nearkin", "train", work / "log.parquet", "--force"]
    for name, flags in ("without", []), ("with", ["--items", work / "items.parquet"]):
        cost = measure([*command, *flags, "--store", work / name])
        print(f"Training {name} the table: {cost.cpu:.0f} CPU s, {cost.memory:.1f} GiB", flush=True)


def main(work, count=100_000):
    work = Path(work)
    if not (work / "with").exists():
        train(work, int(float(count)))
    new = titles(CALLS + 1, np.random.default_rng(1))
    with (
        TemporaryDirectory() as folder,
        nearkin_server(work / "without") as plain,
        nearkin_server(shutil.copytree(work / "with", Path(folder) / "store")) as titled,
        Client(plain.address) as of_plain,
        Client(titled.address) as of_titled,
    ):

        def upsert(number):
            of_titled.upsert_items([messages.item(f"n{number}", {"title": new[number]})])

        without = {"a top 10 without the table": (plain, lambda n: of_plain.recommend(str(n)))}
        report_calls(without | {"a top 10": (titled, lambda n: of_titled.recommend(str(n)))})
        report_calls(without | {"an upsert": (titled, upsert)})


if __name__ == "__main__":
    main(*sys.argv[1:])
