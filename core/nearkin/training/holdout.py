"""Picks the part of a log that training is validated on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nearkin.arrays import Mask, Rows
from nearkin.data import splits
from nearkin.data.catalog import Catalog
from nearkin.data.dealing import require_on_each
from nearkin.data.graph import Graph
from nearkin.data.histories import Histories
from nearkin.data.interactions import Interactions
from nearkin.data.vocabulary import Vocabulary
from nearkin.plugin.replay import Replay
from nearkin.plugin.validation import Validation

FEWEST_USERS = 20  # with fewer, a figure is mostly noise
_MOST_MEASURED = 4000
_STRANGERS, _NEW_ITEMS = 0.1, 0.06  # shares of the users and of the items
_FEWEST_DESCRIBED = 300
_MOST_REPLAYED = 60_000  # users; the others' last steps stay, and their later ones are not read


@dataclass(frozen=True)
class Holdout:
    """Held-out events, and a graph of the rest of the log. No user is in both sets."""

    split: str  # "time", "last" or "random"
    tuning: Validation
    measuring: Validation


def hold_out(
    log: Interactions,
    seed: int = 0,
    include_seen: bool = False,
    catalog: Catalog | None = None,
    split: str | None = None,
    *,
    for_ranker: bool = False,
) -> Holdout | None:
    """The first split that leaves enough users to judge by, or None if the log is too small.

    A ranker has to meet strangers and new items, so for it some users and items are left out whole.
    """
    catalog, include_seen = catalog or Catalog(), include_seen or log.weighting.offers_seen
    unmet = _new_items(log, catalog) if for_ranker else np.zeros(len(log), bool)
    ranks, size = log.ranks, log.ranks.total(len(log))
    for name, held, enough_users in _splits(log, split):
        if for_ranker and name == "last":
            held |= splits.whole_users(log, min(_STRANGERS, _MOST_REPLAYED / 2 / size))
        if ranks.max((gone := held | unmet).all()) or not ranks.min(held.any()):
            continue
        graph, later = Graph.of(_earlier(log, gone, name)), log.select(held)
        graph = replace(graph, catalog=catalog)
        pairs, rng = splits.relevant_pairs(graph, later, include_seen), np.random.default_rng(seed)
        users = rng.permutation(np.flatnonzero(np.diff(pairs.indptr)))
        if (count := ranks.total(len(users))) >= enough_users:
            require_on_each(len(users) // 2, ranks)
            events = partial(_histories_without, log, gone, graph.items)  # and no copy of the log
            graph = replace(graph, events=events)
            measured = min(ranks.part(min(max(count // 3, 150), _MOST_MEASURED)), len(users) // 2)
            both = users[measured:], users[:measured]
            tuning, measuring = (
                Validation(graph, pairs, some, include_seen, ranks) for some in both
            )
            if name != "random":
                tuning, measuring = _with_replays(tuning, measuring, later, rng)
            elif ranks.max(unmet.any()):  # without order, a ranker has only text to gain from
                tuning, _ = _with_replays(tuning, measuring, later, rng)
            if ranks.min((unmet & ~held).any()):
                events_of_unmet = _replay_of(log.select(unmet & ~held), tuning, measuring, rng)
                tuning = replace(tuning, unmet=events_of_unmet)
            return Holdout(name, tuning, measuring)
    return None


def _with_replays(
    tuning: Validation, measuring: Validation, later: Interactions, rng: np.random.Generator
) -> Iterator[Validation]:
    """Those who came after the split are shared out too. The cases are in a random order."""
    rows: Rows = tuning.graph.users.rows(later.users)
    share = len(measuring.users) / (len(tuning.users) + len(measuring.users))
    lots = rng.random(len(rows))
    is_measured = np.where(rows < 0, lots < min(share, 0.25), np.isin(rows, measuring.users))
    read = is_measured | (rng.random(len(rows)) * tuning.ranks.total(len(rows)) < _MOST_REPLAYED)
    later, is_measured = later.select(read[later.user]), is_measured[read]
    for validation, theirs in (tuning, ~is_measured), (measuring, is_measured):
        if validation is tuning:
            replay = Replay.of(tuning.graph, later, tuning.include_seen, "unsold", rng)
        else:
            replay = Replay.of(tuning.graph, later, tuning.include_seen)
        cases = rng.permutation(np.flatnonzero(theirs[replay.whose]))
        yield replace(validation, replay=replay.take(cases))


def _replay_of(
    events: Interactions, tuning: Validation, measuring: Validation, rng: np.random.Generator
) -> Replay:
    """Each as if it came after all that the graph has of its user."""
    replay = Replay.of(tuning.graph, events, tuning.include_seen, "unsold")
    unmeasured = ~np.isin(replay.users[replay.whose], measuring.users)
    return replay.take(rng.permutation(np.flatnonzero(unmeasured)))


def _new_items(log: Interactions, catalog: Catalog) -> Mask:
    """The events of a few items that the catalog describes. None of them is a best seller."""
    described = catalog.items.rows(log.items) >= 0
    if described.sum() < _FEWEST_DESCRIBED or not (catalog.attributes.columns or catalog.vector):
        return np.zeros(len(log), bool)
    sales = log.ranks.sum(np.bincount(log.item, minlength=len(log.items)))
    described &= sales < sales.sum() / 200
    return np.asarray((described & (splits.lots(log.items) < _NEW_ITEMS))[log.item])


def _earlier(log: Interactions, held: Mask, split: str) -> Interactions:
    earlier, guests = log.select(~held), log.anonymous
    if split != "time" or guests is None or guests.time is None or earlier.time is None:
        return earlier
    end = log.ranks.max(earlier.time.max())
    return replace(earlier, anonymous=guests.select(guests.time <= end))


def _histories_without(log: Interactions, held: Mask, items: Vocabulary) -> Histories:
    return Histories.of(log.select(~held).with_items(items))


def _splits(log: Interactions, wanted: str | None) -> Iterator[tuple[str, Mask, int]]:
    if wanted == "time" or (wanted is None and log.time is not None):
        yield "time", splits.by_time(log, 0.1), 1000
        yield "time", splits.by_time(log, 0.2), FEWEST_USERS
    if wanted == "last" or (wanted is None and log.moments):
        yield "last", splits.last_step(log, _MOST_REPLAYED), FEWEST_USERS
    if wanted in (None, "random"):
        yield "random", splits.by_hash(log, 0.2), FEWEST_USERS
