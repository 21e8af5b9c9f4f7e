"""What a query costs a server, beside a plain top 10 from the same model.

    python benchmarks/serving/search.py WORK TITLES EVENTS [FLAG]...

The table is that of `items.py`: titles of eight words with Zipf's frequencies, so the commonest
word is in four titles of ten. The flags go to `nearkin train`. A store in WORK is used again.
"""

import sys
from pathlib import Path

import numpy as np
from items import CALLS, time_calls, titles, word, write
from load import nearkin_server

sys.path.insert(0, str(Path(__file__).parents[1]))
from measure import measure
from nearkin_proto import Client


def misspelt(text):
    """With the last word's second letter doubled."""
    *others, last = text.split()
    return " ".join([*others, last[:2] + last[1:]])


def main(work, count, events, *flags):
    work = Path(work)
    rng = np.random.default_rng(0)
    if not (work / "store").exists():
        write(work, int(float(count)), int(float(events)), rng)
        train = [sys.executable, "-m", "nearkin", "train", work / "log.parquet", *flags]
        cost = measure([*train, "--items", work / "items.parquet", "--store", work / "store"])
        print(f"Training: {cost.cpu:.0f} CPU s, {cost.memory:.1f} GiB", flush=True)

    phrases = [" ".join(title.split()[:3]) for title in titles(CALLS + 1, np.random.default_rng(0))]
    with nearkin_server(work / "store") as server, Client(server.address) as client:

        def searching(text_of, **request):
            return lambda number: client.recommend(str(number), query=text_of(number), **request)

        calls = {
            "a top 10": searching(lambda n: ""),
            "one of the ten commonest words": searching(lambda n: word(n % 10 + 1)),
            "a rare word": searching(lambda n: word(n + 2000)),
            "three words of a title": searching(lambda n: phrases[n]),
            "the same, with one misspelt": searching(lambda n: misspelt(phrases[n])),
            "the same, as a prefix": searching(lambda n: phrases[n][:-2], prefix=True),
        }
        time_calls(server, calls)


if __name__ == "__main__":
    main(*sys.argv[1:])
