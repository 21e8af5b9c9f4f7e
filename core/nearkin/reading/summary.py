"""What a reading holds, in figures."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from nearkin.plugin.source import Reading


@dataclass(frozen=True)
class Summary:
    """The fields of `nearkin inspect --json`."""

    origin: str
    rows: int
    used: int
    users: int
    items: int
    pairs: int
    weight: float
    first: str | None
    last: str | None
    skipped: dict[str, int]
    columns: dict[str, str]
    warnings: list[str]

    def short(self) -> str:
        """A few lines for the start of a training run."""
        return f"Read {self.used:,} events of {self.users:,} users and {self.items:,} items."


def summarise(reading: Reading) -> Summary:
    log = reading.interactions
    pairs = np.sort(log.user.astype(np.int64) * len(log.items) + log.item)
    return Summary(
        origin=reading.origin,
        rows=len(log) + sum(reading.skipped.values()),
        used=len(log),
        users=len(log.users),
        items=len(log.items),
        pairs=int(np.count_nonzero(np.diff(pairs, prepend=-1))),
        weight=float(log.weight.sum(dtype=np.float64)),
        first=None if log.time is None else _moment(log.time.min()),
        last=None if log.time is None else _moment(log.time.max()),
        skipped=dict(reading.skipped),
        columns=dict(reading.columns),
        warnings=[],
    )


def _moment(seconds: float) -> str:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=float(seconds))
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
