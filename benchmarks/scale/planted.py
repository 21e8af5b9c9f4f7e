"""A seeded log with planted tastes and power-law activity.

    python benchmarks/scale/planted.py EVENTS OUTPUT.parquet

There is a user for every 20 events and an item for every 100. An item has one of 50 tastes, and a
user has two. Within a taste, an item's appeal falls with its rank to the power 0.8.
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
_START, _YEAR, _BLOCK = 1_700_000_000, 365 * 86_400, 1_000_000


@dataclass(frozen=True)
class Planted:
    events: int
    seed: int = 0

    @cached_property
    def tastes(self) -> np.ndarray:
        """(users, 2)"""
        return np.random.default_rng([self.seed, 0]).integers(TASTES, size=(self.events // 20, 2))

    def picks(self, user: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """An item for each of these users. An item's taste is its number modulo `TASTES`."""
        choices = np.column_stack([self.tastes[user], rng.integers(TASTES, size=len(user))])
        taste = choices[np.arange(len(user)), rng.choice(3, len(user), p=_SHARES)]
        return _power_law(self.events // 100 // TASTES, 0.8, len(user), rng) * TASTES + taste

    def write(self, path: Path) -> None:
        rng = np.random.default_rng([self.seed, 1])
        schema = pa.schema({"user": pa.int32(), "item": pa.int32(), "time": pa.timestamp("s")})
        with pq.ParquetWriter(path, schema) as file:
            for start in range(0, self.events, _BLOCK):
                numbers = np.arange(start, min(start + _BLOCK, self.events))
                user = _power_law(len(self.tastes), 0.5, len(numbers), rng)
                time = _START + numbers * _YEAR // self.events
                file.write(pa.table([user, self.picks(user, rng), time], schema=schema))


def _power_law(count: int, power: float, size: int, rng: np.random.Generator) -> np.ndarray:
    """Numbers below `count`, where the chance of n falls as `(n + 1) ** -power`."""
    rise = 1 - power
    ranks = (1 + rng.random(size) * ((count + 1) ** rise - 1)) ** (1 / rise)
    return np.minimum(ranks.astype(np.int64), count) - 1


if __name__ == "__main__":
    Planted(int(float(sys.argv[1]))).write(Path(sys.argv[2]))
