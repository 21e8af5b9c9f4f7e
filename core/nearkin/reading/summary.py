"""Computes the statistics and warnings of a loaded log, for `nearkin inspect` and training."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import chain

import numpy as np
import pyarrow.compute as pc

from nearkin.arrays import Rows
from nearkin.data.interactions import Interactions
from nearkin.plugin.source import Reading
from nearkin.ranks import ALONE
from nearkin.reading.warnings import warnings_about

_TYPES_SHOWN = 20  # how many of the commonest types of event a summary lists


@dataclass(frozen=True)
class Distribution:
    """How many events the users, or the items, have each."""

    least: int
    median: int
    p90: int
    most: int


@dataclass(frozen=True)
class Summary:
    """The fields of `nearkin inspect --json`."""

    origin: str
    rows: int
    used: int
    users: int
    items: int
    pairs: int
    baskets: int  # with a user or without
    anonymous: int  # rows that are skipped for having no user, and still count through a basket
    weight: float
    first: str | None
    last: str | None
    skipped: dict[str, int]
    columns: dict[str, str]
    unused: list[str]
    types: dict[str, int]  # events by type, the commonest first
    per_user: Distribution
    per_item: Distribution
    warnings: list[str]

    def short(self) -> str:
        """A few lines for the start of a training run."""
        lines = [
            f"Read {self.used:,} events of {self.users:,} users and {self.items:,} items "
            f"from {self.origin}."
        ]
        if self.columns:
            roles = ", ".join(f"{role} = {name}" for role, name in self.columns.items())
            lines.append(f"Columns: {roles}.")
        if self.skipped:
            reasons = ", ".join(f"{reason} ({count:,})" for reason, count in self.skipped.items())
            lines.append(f"Rows skipped: {reasons}.")
        if self.anonymous:
            lines.append(
                f"Of the rows with no user, {self.anonymous:,} are in a basket, and are used to "
                "learn which items go together."
            )
        return "\n".join([*lines, *(f"Warning: {warning}" for warning in self.warnings)])


def summarise(reading: Reading) -> Summary:
    """Count the log's events, users and items over all ranks (processes), and collect warnings."""
    log = reading.interactions
    ranks = log.ranks
    per_user = ranks.joined(np.bincount(log.user))
    per_item = ranks.sum(np.bincount(log.item, minlength=len(log.items)))
    per_user = per_user[per_user > 0]
    per_item = per_item[per_item > 0]
    used = ranks.total(len(log))
    first, last = _first_and_last(log)
    anonymous = ranks.total(len(log.anonymous or ()))
    local_warnings = []
    if len(log):  # one of several ranks may have no event
        local_warnings = list(warnings_about(reading, per_user, per_item, anonymous))
    warnings = dict.fromkeys(chain.from_iterable(ranks.gather(local_warnings)))
    types = Counter({**_count_marks(log), **count_types(log)})
    local_weight = float(log.weight.sum(dtype=np.float64))
    return Summary(
        origin=reading.origin,
        rows=used + sum(reading.skipped.values()),
        used=used,
        users=ranks.total(len(log.users)),
        items=len(log.items),
        pairs=ranks.total(_count_pairs(log)),
        baskets=ranks.total(_count_baskets(log)),
        anonymous=anonymous,
        weight=round(sum(ranks.gather(local_weight)), 4),
        first=first,
        last=last,
        skipped=dict(reading.skipped),
        columns=dict(reading.columns),
        unused=list(reading.unused),
        types=dict(types.most_common(_TYPES_SHOWN)),
        per_user=_distribution(per_user),
        per_item=_distribution(per_item),
        warnings=[*reading.warnings, *warnings],
    )


def _first_and_last(log: Interactions) -> tuple[str | None, str | None]:
    """The times of the earliest and the latest event on any rank. A rank may have no event."""
    own = []
    if log.time is not None and len(log):
        own = [float(log.time.min()), float(log.time.max())]
    times = [time for some in log.ranks.gather(own) for time in some]
    if not times:
        return None, None
    return _iso_time(min(times)), _iso_time(max(times))


def _distribution(counts: Rows) -> Distribution:
    quantiles = np.quantile(counts if len(counts) else [0], [0, 0.5, 0.9, 1], method="nearest")
    return Distribution(*map(int, quantiles))


def _count_pairs(log: Interactions) -> int:
    pairs = log.user.astype(np.int64) * len(log.items) + log.item
    pairs.sort()
    return 1 + int(np.count_nonzero(pairs[1:] != pairs[:-1])) if len(pairs) else 0


def _count_baskets(log: Interactions) -> int:
    parts = (part.basket for part in (log, log.anonymous) if part and part.basket is not None)
    codes = np.concatenate([[-1], *parts])  # -1 stands for no basket, and is not counted
    events_per_basket = np.bincount(codes + 1)[1:]
    return int(np.count_nonzero(events_per_basket))


def count_types(log: Interactions) -> Counter[str]:
    """The events of each type, on all ranks."""
    totals = Counter[str]()
    if log.type is not None:
        for counts in log.ranks.gather(pc.value_counts(log.type.drop_null())):
            totals.update({entry["values"]: entry["counts"] for entry in counts.to_pylist()})
    return totals


def _count_marks(log: Interactions) -> Counter[str]:
    """The dislikes, returns and the like of each type, on all ranks."""
    on_this_rank = count_types(replace(log.marks, ranks=ALONE)) if log.marks else Counter[str]()
    totals = Counter[str]()
    for counts in log.ranks.gather(dict(on_this_rank)):
        totals.update(counts)
    return totals


def _iso_time(seconds: float) -> str:
    moment = datetime(1970, 1, 1) + timedelta(seconds=float(seconds))
    return moment.isoformat(timespec="seconds") + "Z"
