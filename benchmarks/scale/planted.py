"""A seeded log with planted tastes, an order and power-law activity.

    python benchmarks/scale/planted.py EVENTS OUTPUT.parquet [ITEMS]

There is a user for every 20 events, and by default an item for every 100. An item has one of 50
tastes, and a user has two. Within a taste, an item's appeal falls with its rank to the power 0.8.
Events come in visits of four, and within a visit two in five are one of three items that follow
the last.
"""

import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

TASTES = 50
_SHARES = 0.55, 0.3, 0.15  # of a user's events: their first taste, their second, and any
_VISIT = 4  # events
_FOLLOWS = 0.4
_FOLLOWERS = 3
_START = 1_700_000_000
_YEAR = 365 * 86_400
_BLOCK = 1_000_000


@dataclass(frozen=True)
class Planted:
    events: int
    seed: int = 0
    items: int | None = None

    @property
    def _of_a_taste(self) -> int:
        return (self.items or self.events // 100) // TASTES

    @cached_property
    def tastes(self) -> np.ndarray:
        """(users, 2)"""
        return np.random.default_rng([self.seed, 0]).integers(TASTES, size=(self.events // 20, 2))

    def picks(self, user: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """An item for each of these users. An item's taste is its number modulo `TASTES`."""
        choices = np.column_stack([self.tastes[user], rng.integers(TASTES, size=len(user))])
        taste = choices[np.arange(len(user)), rng.choice(3, len(user), p=_SHARES)]
        return _power_law(self._of_a_taste, 0.8, len(user), rng) * TASTES + taste

    def next(self, user: np.ndarray, last: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What each takes after this item, in the same visit. A follower has the same taste."""
        jumps = 1 + rng.integers(_FOLLOWERS, size=len(last))
        follower = (last // TASTES * 31 + jumps * 17) % self._of_a_taste
        follows = rng.random(len(last)) < _FOLLOWS
        return np.where(follows, follower * TASTES + last % TASTES, self.picks(user, rng))

    def write(self, path: Path) -> None:
        rng = np.random.default_rng([self.seed, 1])
        schema = pa.schema({"user": pa.int32(), "item": pa.int32(), "time": pa.timestamp("s")})
        with pq.ParquetWriter(path, schema) as file:
            for start in range(0, self.events, _BLOCK):
                visits = np.arange(start, min(start + _BLOCK, self.events), _VISIT)
                user = _power_law(len(self.tastes), 0.5, len(visits), rng)
                items = [self.picks(user, rng)]
                while len(items) < _VISIT:
                    items.append(self.next(user, items[-1], rng))
                time = (_START + visits * _YEAR // self.events)[:, None] + 60 * np.arange(_VISIT)
                columns = user.repeat(_VISIT), np.column_stack(items).ravel(), time.ravel()
                file.write(pa.table(list(columns), schema=schema))


def _power_law(count: int, power: float, size: int, rng: np.random.Generator) -> np.ndarray:
    """Numbers below `count`, where the chance of n falls as `(n + 1) ** -power`."""
    rise = 1 - power
    ranks = (1 + rng.random(size) * ((count + 1) ** rise - 1)) ** (1 / rise)
    return np.minimum(ranks.astype(np.int64), count) - 1


if __name__ == "__main__":
    events, output, *items = sys.argv[1:]
    Planted(int(float(events)), 0, *map(int, items)).write(Path(output))
