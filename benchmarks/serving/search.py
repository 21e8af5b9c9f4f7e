"""What a query costs a server, beside a plain top 10 from the same model.

    python benchmarks/serving/search.py WORK

WORK has the stores that `items.py` made. Their titles have eight words with Zipf's frequencies, so
the commonest word is in four titles of ten.
"""

import sys
from pathlib import Path

import numpy as np
from items import CALLS, report_calls, titles, word
from load import nearkin_server

from nearkin_proto import Client


def misspelt(text):
    """With the last word's second letter doubled."""
    *others, last = text.split()
    return " ".join([*others, last[:2] + last[1:]])


def main(work):
    phrases = [" ".join(title.split()[:3]) for title in titles(CALLS + 1, np.random.default_rng(0))]
    with nearkin_server(Path(work) / "with") as server, Client(server.address) as client:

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
        report_calls({name: (server, call) for name, call in calls.items()})


if __name__ == "__main__":
    main(*sys.argv[1:])
