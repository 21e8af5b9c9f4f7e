"""A club whose members' countries and ages tell what they take."""

import numpy as np
import pyarrow as pa
from pyarrow import csv

COUNTRIES = "DE", "FR", "JP"
MEMBERS = 600
NEWCOMERS = 30  # they follow the members in the table, and have no events


def club():
    """The log and the users table. `DE3` is an item that Germans take, and `old3` the over-50s."""
    rng = np.random.default_rng(0)
    size = MEMBERS + NEWCOMERS
    table = {
        "member": [f"m{number}" for number in range(size)],
        "country": [COUNTRIES[number % 3] for number in range(size)],
        "age": rng.integers(18, 80, size).tolist(),
        "sign": rng.choice(["ram", "bull", "twins", "crab"], size).tolist(),
    }
    rows = []
    for number in range(MEMBERS):
        shelves = table["country"][number], "old" if table["age"][number] > 50 else "young", "all"
        pool = [f"{shelf}{place}" for shelf in shelves for place in range(10)]
        for position, item in enumerate(rng.choice(pool, 6, replace=False).tolist()):
            rows.append({"user": f"m{number}", "item": item, "position": position})
    return pa.Table.from_pylist(rows), pa.table(table)


def write_club(folder):
    log, table = club()
    csv.write_csv(log, folder / "club.csv")
    csv.write_csv(table, folder / "members.csv")
    return table


def shelves_of(items):
    return {item.rstrip("0123456789") for item in items}
