"""Made-up logs for the tests."""

import numpy as np

from nearkin import Interactions

START = 1_700_000_000


def planted(users=300, items=120, tastes=6, events=15, *, timed=False, seed=0):
    """Users `u0...` who mostly pick items `i0...` of their own taste: their number % `tastes`."""
    rng = np.random.default_rng(seed)
    appeal = rng.uniform(0.3, 1, items)
    user, item = [], []
    for number in range(users):
        odds = appeal * np.where(np.arange(items) % tastes == number % tastes, 30, 1)
        picks = rng.choice(items, events, replace=False, p=odds / odds.sum())
        user += [f"u{number}"] * events
        item += [f"i{pick}" for pick in rng.permutation(picks)]
    time = START + rng.integers(0, 90 * 86_400, len(user)) if timed else None
    return Interactions.from_columns(user, item, time=time)


def log_of(*rows):
    """A log from rows of (user, item), (user, item, weight) or (user, item, weight, time)."""
    return Interactions.from_columns(*zip(*rows, strict=True))


def rows_of(log):
    """The rows (user, item, weight), with the time where there is one."""
    columns = [[log.users[row] for row in log.user], [log.items[row] for row in log.item]]
    columns += [column.tolist() for column in (log.weight, log.time) if column is not None]
    return list(zip(*columns, strict=True))


def write_csv(log, path):
    header = "user,item,weight" + ("" if log.time is None else ",time")
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows_of(log))]) + "\n")
    return path
