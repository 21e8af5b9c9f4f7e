"""A caller's list: trivago's shown hotels, re-ranked by a server that is never retrained.

    python benchmarks/quality/rerank.py DATA [--keep DIR] [--unshown] [--tune] [-- TRAIN_FLAG...]

DATA holds `trivago/events.tsv`. Training gets the sessions that begin before the last fifth. The
later events are recorded in order, and just before each clickout its list is sent as `candidates`.
`--unshown` trains without the lists. `--tune` leaves the last fifth out, and splits the rest alike.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))
from nearkin_proto import Client, messages
from quality.live import read, train
from serving.load import nearkin_server

FLAGS = "--goal", "clickout", "--include-seen", "--context", "device"
SHOWN_FLAGS = "--shown", "shown", "--shown-value", "price=prices"


def split(events):
    starts = events.groupby("session").time.transform("min")
    is_earlier = starts < events.groupby("session").time.min().quantile(0.8)
    return events[is_earlier], events[~is_earlier]


def last_touched_first(hotels, touched):
    last = next((hotel for hotel in reversed(touched) if hotel in hotels), None)
    return sorted(hotels, key=lambda hotel: hotel != last)


def reciprocal_ranks(client, earlier, later):
    """Of each clickout whose hotel was shown, under each order."""
    touched = defaultdict(list, earlier.groupby("user").item.agg(list))
    ranks = defaultdict(list)
    events = []
    for row in later.itertuples():
        context = {"device": row.device}
        prices = dict(zip(row.shown.split("|"), row.prices.split("|"), strict=True))
        if row.event == "clickout" and row.item in prices:
            client.record_events(events)
            events = []
            candidates = {hotel: {"price": float(price)} for hotel, price in prices.items()}
            reply = client.recommend(row.user, candidates=candidates, context=context)
            orders = {
                "the site's order": list(prices),
                "the last touched first": last_touched_first(list(prices), touched[row.user]),
                "nearkin": [item.id for item in reply.items],
            }
            for name, order in orders.items():
                ranks[name].append(1 / (1 + order.index(row.item)))
        time = pd.Timestamp(row.time, unit="s", tz="UTC").to_pydatetime()
        event = messages.event(row.user, row.item, type=row.event, time=time, context=context)
        events.append(event)
        touched[row.user].append(row.item)
    return pd.DataFrame(ranks)


def run(given, flags, folder):
    events = read(given.data / "trivago" / "events.tsv").astype({"time": int})
    earlier, later = split(events.sort_values("time", kind="stable"))
    if given.tune:
        earlier, later = split(earlier)
    folder.mkdir(parents=True, exist_ok=True)
    report = train(earlier, None, [*FLAGS, *(() if given.unshown else SHOWN_FLAGS), *flags], folder)
    with nearkin_server(folder / "store") as server, Client(server.address) as client:
        ranks = 100 * reciprocal_ranks(client, earlier, later)

    print(f"{len(ranks):,} clickouts. The training's report: {report['reranking']}")
    print("| order | MRR | nearkin's lead |")
    for name, own in ranks.items():
        lead = ranks["nearkin"] - own
        print(f"| {name} | {own.mean():.1f} | {lead.mean():.1f} ± {lead.sem():.1f} |")


def main():
    own, _, flags = " ".join(sys.argv[1:]).partition(" -- ")
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--keep", type=Path, help="A new folder for the store.")
    parser.add_argument("--unshown", action="store_true")
    parser.add_argument("--tune", action="store_true")
    given = parser.parse_args(own.split())
    with TemporaryDirectory() as scratch:
        run(given, flags.split(), given.keep or Path(scratch))


if __name__ == "__main__":
    main()
