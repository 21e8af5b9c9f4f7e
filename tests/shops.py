"""A made-up grocer's orders, with a fact planted for each shelf."""

from functools import cache

import numpy as np
import pandas as pd

import nearkin

START, DAYS = pd.Timestamp("2024-01-01"), 120
DAY = 86_400


def orders():
    """Everyone comes every fourth day, and takes milk each time, and soap every twentieth day.

    One of two rival pastas comes with sauce. Gloves sell in the first half, and sunscreen in the
    second; fans take off in the last days, and kites arrive in the last ten. Norway buys herring.
    """
    rng, rows = np.random.default_rng(0), []
    for user in range(80):
        country = "Norway" if user < 16 else "Malta" if user == 16 else "Spain"
        for day in range(user % 4, DAYS, 4):
            chances = {
                "milk": 0.8,
                "soap": (day + user) % 20 < 4,
                "gloves": 0.6 * (day < DAYS / 2),
                "sunscreen": 0.4 * (day >= DAYS / 2),
                "fan": 0.5 if day >= DAYS - 4 else 0.01,
                "kite": 0.05 * (day >= DAYS - 10),
                "herring": 0.7 if country == "Norway" else 0.001,
                f"oddity{user}": 0.1,
            }
            items = [item for item, chance in chances.items() if rng.random() < chance]
            items += [f"i{number}" for number in rng.choice(40, 2, replace=False)]
            if rng.random() < 0.15:
                items += [rng.choice(["penne", "fusilli"]), "sauce"]
            time = START + pd.Timedelta(days=day, minutes=user)
            rows += [(f"u{user}", item, time, f"{day}-{user}", country) for item in items]
    return pd.DataFrame(rows, columns=["user", "item", "time", "invoice", "country"])


@cache
def grocer():
    return nearkin.train(nearkin.read(orders(), segment="country"), "als", dim=8, threads=1)
