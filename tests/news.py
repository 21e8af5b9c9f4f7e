"""A made-up news site, whose articles are read for a few hours and then forgotten."""

from functools import cache

import numpy as np
import pandas as pd

import nearkin
from logs import START
from nearkin.data.updates import Event, ItemChange

HOUR = 3600
TRAINED_HOURS = 48
HOURS = 60
READERS = 900  # the reader `uN` prefers the section N % 4, and so is the article `aN` of it
SECTIONS = "sport match goal", "money bank shares", "science planet atom", "film actor award"
_ARTICLE_EVERY = 600  # seconds
_VISIT_EVERY = 60
_LIFE = 2 * HOUR


def end_of(hours):
    return START + hours * HOUR


@cache
def _clicks():
    rng = np.random.default_rng(0)
    published = np.arange(0, HOURS * HOUR, _ARTICLE_EVERY)
    sections = np.arange(len(published)) % len(SECTIONS)
    appeal = rng.lognormal(0, 0.7, len(published))
    rows = []
    for time in range(HOUR, HOURS * HOUR, _VISIT_EVERY):
        reader = rng.integers(READERS)
        ages = time - published
        odds = (ages >= 0) * appeal * np.exp(-np.abs(ages) / _LIFE)
        odds[sections == reader % len(SECTIONS)] *= 8
        read = rng.choice(len(odds), 3, replace=False, p=odds / odds.sum())
        for step, article in enumerate(read):
            rows.append((f"u{reader}", f"a{article}", START + time + 15 * step))
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def clicks(since=0, until=TRAINED_HOURS):
    """Between these hours."""
    rows = _clicks()
    return rows[rows.time.between(end_of(since), end_of(until), inclusive="left")]


def articles(since=0, until=TRAINED_HOURS):
    """Those published between these hours."""
    numbers = range(since * HOUR // _ARTICLE_EVERY, until * HOUR // _ARTICLE_EVERY)
    rows = [(f"a{n}", f"{SECTIONS[n % 4]} topic{n % 23}x", f"s{n % 4}") for n in numbers]
    return pd.DataFrame(rows, columns=["item", "title", "section"])


def publications(since, until):
    rows = articles(since, until).itertuples(index=False)
    return [ItemChange(item, {"title": title, "section": own}) for item, title, own in rows]


def events(since, until):
    rows = clicks(since, until).itertuples(index=False)
    return [Event(user, item, time=float(time)) for user, item, time in rows]


def go_on(log, hours):
    """Write the hours that followed the training to an event log."""
    log.upsert(publications(TRAINED_HOURS, TRAINED_HOURS + hours))
    log.record(events(TRAINED_HOURS, TRAINED_HOURS + hours))


@cache
def news(*, titles=True, until=TRAINED_HOURS, ranker=True):
    """The default method, whose ranker reads the live counters."""
    items = articles(until=until) if titles else None
    model = nearkin.train(clicks(until=until), items=items, ranker=ranker, budget=0, threads=1)
    assert not ranker or model.trained.ranker.features.is_live
    return model
