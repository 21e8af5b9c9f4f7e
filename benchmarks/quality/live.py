"""Quality in service: a log's later days, replayed through a server that is never retrained.

    python benchmarks/quality/live.py DATA [SET]... [--keep DIR] [--skip DAYS] [-- TRAIN_FLAG...]

DATA holds `SET/events.tsv`. Every later event is recorded in order. Just before each of 2,000 of
them, its user's list is asked for. Unknown users and new items count. `--skip` ends the training
so many days earlier, which gives other days to tune on.
"""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))
from nearkin_proto import Client, messages
from serving.load import nearkin_server

DAY = 86_400
CASES = 2000
HALF_LIVES = 600, 3600, 6 * 3600


class Replayed(NamedTuple):
    folder: str
    trained_days: int
    replayed_days: int
    context: tuple[str, ...] = ()


SETS = {
    "globo": Replayed("globo", 5, 1),
    "globo-context": Replayed("globo", 5, 1, ("region", "device", "referrer", "os")),
    "deskdrop": Replayed("deskdrop", 150, 7),
}


def read(path):
    return pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)


def gain(items, wanted, k):
    items = list(items)[:k]
    return 1 / np.log2(items.index(wanted) + 2) if wanted in items else 0.0


def train(earlier, titles, flags, folder):
    earlier.to_csv(folder / "train.tsv", sep="\t", index=False)
    if titles is not None:
        titles[titles.item.isin(earlier.item)].to_csv(folder / "items.tsv", sep="\t", index=False)
        flags = [*flags, "--items", folder / "items.tsv"]
    command = [sys.executable, "-m", "nearkin", "train", folder / "train.tsv", "--json", "--force"]
    done = subprocess.run([*command, "--store", folder / "store", *flags], stdout=subprocess.PIPE)
    return json.loads(done.stdout)


def served_lists(client, later, asked, new_titles, context):
    """The top 20 just before each asked event."""
    lists = []
    events = []
    items = []
    for place, row in enumerate(later.to_dict("records")):
        given = {"context": {name: row[name] for name in context}} if context else {}
        if place in asked:
            for start in range(0, len(events), 5000):
                client.record_events(events[start : start + 5000])
            if items:
                client.upsert_items(items)
            events = []
            items = []
            lists.append([item.id for item in client.recommend(row["user"], 20, **given).items])
        time = pd.Timestamp(row["time"], unit="s", tz="UTC").to_pydatetime()
        kind = row.get("event", "")
        events.append(messages.event(row["user"], row["item"], type=kind, time=time, **given))
        if row["item"] in new_titles:
            items.append(messages.item(row["item"], {"title": new_titles.pop(row["item"])}))
    return lists


def clicked_lately(events, first, asked, half_life):
    """The top 20 by a count that halves each half-life, less what the user has had."""
    codes, ids = pd.factorize(events.item)
    ages = events.time.to_numpy() / half_life
    counts = np.zeros(len(ids))
    had = defaultdict(list)
    lists = []
    origin = ages[0]
    for place, (user, code) in enumerate(zip(events.user, codes, strict=True)):
        if place - first in asked:
            unseen = counts.copy()
            unseen[had[user]] = -1
            best = np.argpartition(-unseen, 20)[:20]
            lists.append(ids[best[np.argsort(-unseen[best])]])
        if ages[place] - origin > 100:
            counts *= np.exp2(origin - ages[place])
            origin = ages[place]
        counts[code] += np.exp2(ages[place] - origin)
        had[user].append(code)
    return lists


def run(data, name, skipped_days, flags, folder):
    spec = SETS[name]
    events = read(data / spec.folder / "events.tsv").astype({"time": int})
    events = events.sort_values("time", kind="stable", ignore_index=True)
    split = events.time[0] + (spec.trained_days - skipped_days) * DAY
    events = events[events.time < split + spec.replayed_days * DAY]
    first = int((events.time < split).sum())
    earlier = events[:first]
    later = events[first:]
    firsts = np.flatnonzero(~events.duplicated(["user", "item"])[first:])
    asked = np.sort(np.random.default_rng(0).permutation(firsts)[:CASES])
    wanted = later.item.iloc[asked]

    table = data / spec.folder / "items.tsv"
    titles = read(table) if table.exists() else None
    new_titles = {}
    if titles is not None:
        new_titles = dict(titles[~titles.item.isin(earlier.item)].itertuples(index=False))
    flags = [*flags, *(f"--context={column}" for column in spec.context)]
    folder.mkdir(parents=True, exist_ok=True)
    report = train(earlier, titles, flags, folder)
    with nearkin_server(folder / "store") as server, Client(server.address) as client:
        served = served_lists(client, later, set(asked), new_titles, spec.context)

    def ndcg(lists, k):
        return 100 * np.mean([gain(*pair, k) for pair in zip(lists, wanted, strict=True)])

    lately = max(ndcg(clicked_lately(events, first, set(asked), h), 10) for h in HALF_LIVES)
    reported = 100 * report["metrics"]["model"]["ndcg@20"]
    cells = [f"{value:.1f}" for value in (ndcg(served, 10), lately, ndcg(served, 20), reported)]
    print("|", " | ".join([name, *cells]), "|", flush=True)


def main():
    own, _, flags = " ".join(sys.argv[1:]).partition(" -- ")
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--keep", type=Path, help="A new folder for the stores.")
    parser.add_argument("--skip", type=int, default=0)
    given = parser.parse_args(own.split())
    print("| set | NDCG@10 | clicked lately | NDCG@20 | the report's NDCG@20 |")
    for name in given.sets:
        with TemporaryDirectory() as scratch:
            run(given.data, name, given.skip, flags.split(), (given.keep or Path(scratch)) / name)


if __name__ == "__main__":
    main()
