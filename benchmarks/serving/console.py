"""The server's CPU time for each page of the console, at a million items and a million users.

python benchmarks/serving/console.py STORE [--size 1000000]

A store that does not exist is first filled with made-up data.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc

import nearkin
from nearkin_proto import Client

WORDS = 5000
BRANDS = 8
PLACEMENT = '[placements.home]\nfilter = "brand=b1"\nrules = [{ pin = "1", position = 2 }]'
PAGES = (
    "",
    "/try",
    "/try?click=1&click=2&q=w17x",
    "/users",
    "/users?user=19",
    "/users?user=nobody",
    "/items",
    "/items?q=w17x",
    "/item?id=1&audience=yes",
    "/map",
    "/map?id=1",
    "/why?user=19&absent=w17x",
    "/placements",
    "/placement?name=home&user=19",
    "/placements/edit?name=home",
    "/quality",
    "/experiments",
)


def fill(store: Path, size: int) -> None:
    """Each item has a user and a title of two words. A few items have many more users."""
    rng = np.random.default_rng(0)
    numbers = np.arange(size)
    users = np.concatenate([numbers, numbers])
    items = np.concatenate([numbers, rng.zipf(1.3, size) % size])
    log = nearkin.Interactions.from_columns(pa.array(users), pa.array(items))
    ids = nearkin.Vocabulary.encode(pa.array(numbers))[0]
    words = pa.array([f"w{number}x" for number in range(WORDS)])
    first, second = (words.take(rng.integers(WORDS, size=size)) for _ in range(2))
    brands = pa.array([f"b{number}" for number in range(BRANDS)])
    attributes = {
        "title": pc.binary_join_element_wise(first, second, " "),
        "brand": brands.take(numbers % BRANDS),
    }
    catalog = nearkin.Catalog(ids, pa.table(attributes))
    model = nearkin.train(log, "als", items=catalog, dim=8, epochs=1, index="exact")
    nearkin.save(model, store)


def cpu_seconds(server: psutil.Process, url: str) -> float:
    before = sum(server.cpu_times()[:2])
    with urlopen(url) as reply:
        reply.read()
    return sum(server.cpu_times()[:2]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--size", type=int, default=1_000_000)
    arguments = parser.parse_args()
    if not arguments.store.exists():
        fill(arguments.store, arguments.size)
    command = [sys.executable, "-m", "nearkin", "serve", "--store", str(arguments.store)]
    command += ["--port", "0", "--http-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            address = server.stdout.readline().split()[-1]
            url = server.stdout.readline().split()[-1]
            with Client(address) as client:
                client.set_placements(PLACEMENT)
            process = psutil.Process(server.pid)
            print("| page | CPU-seconds, first | again |\n|---|---|---|")
            for page in PAGES:
                first, again = (
                    cpu_seconds(process, f"{url}/models/default{page}") for _ in range(2)
                )
                print(f"| {page} | {first:.2f} | {again:.2f} |", flush=True)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
