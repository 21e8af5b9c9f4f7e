"""Splits a log into training data and held-out events for tuning, the ranker and measuring.

The split is by time if the log allows, else by each user's last step (their events at one moment),
else at random. The users with held-out events are then divided. Some tune the method and train the
ranker, and the others give the reported metrics, which tuning therefore cannot inflate.

A user's "lot" decides their side. It is a hash of their id, from 0 to 1, so it is the same in each
run. `ranks` are the processes of a distributed training.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nearkin.activity.of_log import MOST_EVENTS
from nearkin.arrays import Floats, Mask
from nearkin.data import splits
from nearkin.data.catalog import Catalog
from nearkin.data.graph import Graph
from nearkin.data.histories import Histories
from nearkin.data.interactions import Interactions
from nearkin.data.sharding import require_on_each
from nearkin.data.vocabulary import Vocabulary
from nearkin.evaluation.replay import Replay
from nearkin.plugin.validation import Validation
from nearkin.ranks import Ranks
from nearkin.training.data import TrainingData

FEWEST_USERS = 20  # with fewer, a metric is mostly noise
_FEWEST_MEASURED = 150  # users; a third are measured, within these bounds, but never over half
_MOST_MEASURED = 4000
_MOST_REPLAYED = 60_000  # users; the others' last steps stay in the training data
_WITHHELD_USERS = 0.1  # shares of users and items withheld whole, so a ranker meets unknown ones
_WITHHELD_ITEMS = 0.06
_FEWEST_DESCRIBED = 300  # items in the items table; with fewer, no item is withheld
_FEWEST_RANKER_CASES = 200  # held-out steps; with fewer, no ranker is trained
_FEWEST_CASES_ON_A_RANK = 20
_TURNOVER = 1 / 3  # the share of held-out events on new items above which `items_turn_over`


@dataclass(frozen=True)
class RankerSteps:
    """What a ranker learns from. The cases are in a random order."""

    later: Replay  # the held-out steps of the users who are not measured
    cold: Replay | None  # the withheld items' earlier events, each as if it came after the split


@dataclass(frozen=True)
class Holdout:
    """Held-out events, and the rest of the log. No user is both tuned on and measured.

    The users with a low lot are measured. So as a log grows, a retraining can measure a plan on
    users that the plan was never tuned on.
    """

    split: str  # "time", "last" or "random"
    data: TrainingData
    tuning: Validation
    measuring: Validation
    measured_below: float  # users with a lower lot are measured
    measured_steps: Replay | None = None  # the measured events as steps, if the log has order
    ranker_steps: RankerSteps | None = None  # None if no ranker is wanted, or can be learned

    @property
    def items_turn_over(self) -> bool:
        """Whether many held-out events are on items that are new since the split, as in news.

        A fit to all the data then rightly forgets the earlier items, and cannot be judged on them.
        """
        if self.split != "time" or self.measured_steps is None:
            return False
        are_new = self.measured_steps.later.items >= len(self.data.graph.items)
        total = self.measuring.ranks.total
        return total(int(are_new.sum())) > _TURNOVER * total(len(are_new))


def hold_out(
    log: Interactions,
    seed: int = 0,
    include_seen: bool = False,
    catalog: Catalog | None = None,
    split: str | None = None,
    *,
    for_ranker: bool = False,
    max_measured_hash: float = 1.0,
    always_with_ranker: bool = False,
) -> Holdout | None:
    """The first split that leaves enough users to judge by, or None if the log is too small.

    A ranker has to meet unknown users and new items, so for it some of each are withheld whole.
    Without order or text a ranker gains little for its cost, and needs `always_with_ranker`.

    Only users whose lot is below `max_measured_hash` are measured, unless those are too few. A
    retraining passes the earlier search's `measured_below`, to leave out the users it tuned on.
    """
    catalog = catalog or Catalog()
    withheld = _of_withheld_items(log, catalog) if for_ranker else np.zeros(len(log), bool)
    splitter = _Splitter(log, catalog, withheld, seed, include_seen, max_measured_hash)
    for name, held, enough_users in _splits(log, split):
        if for_ranker and name == "last":
            held |= _of_withheld_users(log)
        holdout = splitter.holdout(name, held, enough_users)
        if holdout is None:
            continue
        if name == "random" and not log.ranks.max(withheld.any()) and not always_with_ranker:
            return holdout
        steps = _Steps(holdout, include_seen, seed, np.random.default_rng(seed))
        return steps.added(log.select(held), log.select(withheld & ~held), for_ranker=for_ranker)
    return None


@dataclass(frozen=True, eq=False)
class _Splitter:
    log: Interactions
    catalog: Catalog
    withheld: Mask  # the events of the items that are withheld whole
    seed: int
    include_seen: bool
    max_measured_hash: float

    def holdout(self, split: str, held: Mask, enough_users: int) -> Holdout | None:
        """With these events held out, but no steps yet. None if too few users can be judged."""
        log = self.log
        ranks = log.ranks
        gone = held | self.withheld
        if ranks.max(gone.all()) or not ranks.min(held.any()):
            return None
        earlier = _earlier(log, gone, split)
        graph = replace(Graph.of(earlier), catalog=self.catalog)
        offers_seen = self.include_seen or log.weighting.offers_seen
        pairs = splits.relevant_pairs(graph, log.select(held), offers_seen)

        lots = splits.seeded_lots(graph.users, self.seed)
        users = np.argsort(lots, kind="stable")
        users = users[np.diff(pairs.indptr)[users] > 0]
        if ranks.total(len(users)) < enough_users:
            return None
        below = _measured_below(lots[users], self.max_measured_hash, ranks)
        measured = int(np.searchsorted(lots[users], below))
        require_on_each(min(measured, len(users) - measured), ranks)

        graph = replace(graph, events=partial(_histories_without, log, gone, graph.items))
        return Holdout(
            split=split,
            data=TrainingData.of(earlier, graph, is_live=split == "time"),
            tuning=Validation(graph, pairs, users[measured:], offers_seen, ranks),
            measuring=Validation(graph, pairs, users[:measured], offers_seen, ranks),
            measured_below=below,
        )


def _measured_below(lots: Floats, max_measured_hash: float, ranks: Ranks) -> float:
    """The lot below which users are measured. `lots` are this rank's, sorted."""
    users = ranks.total(len(lots))
    wanted = min(int(np.clip(users // 3, _FEWEST_MEASURED, _MOST_MEASURED)), users // 2)
    lowest = np.sort(ranks.joined(lots[: wanted + 1]))
    leaves_enough = lowest[wanted // 2] < max_measured_hash
    return float(min(lowest[wanted], max_measured_hash) if leaves_enough else lowest[wanted])


@dataclass(frozen=True)
class _Steps:
    """Divides the held-out steps between the ranker's training and the measuring."""

    holdout: Holdout
    include_seen: bool
    seed: int
    rng: np.random.Generator

    def added(self, later: Interactions, withheld: Interactions, *, for_ranker: bool) -> Holdout:
        """The holdout with its steps. `withheld` has the earlier events of the withheld items."""
        holdout = self.holdout
        by_time = holdout.split == "time"
        later = (_first_events(later) if by_time else later).aligned()
        replay = self._replay(later, is_later=by_time)
        are_measured = splits.seeded_lots(later.users, self.seed) < holdout.measured_below
        if not by_time:  # the withheld users are for the ranker
            are_measured &= replay.users >= 0
        is_measured = are_measured[replay.whose]
        if holdout.split != "random":
            measured = self._to_measure(replay.take(is_measured), withheld.aligned().items)
            holdout = replace(holdout, measured_steps=self._shuffled(measured))
        if not for_ranker:
            return holdout
        studied = self._to_study(replay.take(~is_measured))
        cases = holdout.tuning.ranks.gather(len(studied))
        if sum(cases) < _FEWEST_RANKER_CASES or min(cases) < _FEWEST_CASES_ON_A_RANK:
            return holdout
        return replace(holdout, ranker_steps=RankerSteps(studied, self._cold(withheld)))

    def _replay(self, events: Interactions, *, is_later: bool) -> Replay:
        replay = Replay.of(self.holdout.data.graph, events, is_later=is_later)
        return replay if self.include_seen else replay.without_repeats(events.weighting.goal_code)

    def _to_measure(self, replay: Replay, withheld: Vocabulary) -> Replay:
        """The withheld items are not new to the model that will serve, so they do not count."""
        graph = replay.graph
        rows = graph.unsold.rows(withheld)
        are_withheld = np.isin(replay.later.items, len(graph.items) + rows[rows >= 0])
        return replay.of_offered_items().wanting(~are_withheld)

    def _to_study(self, replay: Replay) -> Replay:
        """The cases that the ranker learns from: those whose user has an earlier item."""
        replay = replay.after_an_item(trained=replay.stream is None)
        goal = self.holdout.data.weighting.goal_code
        return self._shuffled(replay if goal is None else replay.asked_earlier(goal, self.rng))

    def _cold(self, withheld: Interactions) -> Replay | None:
        """Cases from the withheld items' earlier events, to learn to rank items without users."""
        if not withheld.ranks.min(len(withheld)):
            return None
        replay = self._replay(withheld, is_later=False).after_an_item(trained=True)
        lots = splits.seeded_lots(withheld.aligned().users, self.seed)
        is_measured = lots[replay.whose] < self.holdout.measured_below
        return self._shuffled(replay.take(~is_measured))

    def _shuffled(self, replay: Replay) -> Replay:
        return replay.take(self.rng.permutation(len(replay)))


def _first_events(later: Interactions) -> Interactions:
    """The earliest held-out events, up to the most that are replayed."""
    assert later.time is not None
    count = min(later.ranks.part(MOST_EVENTS), len(later)) - 1
    return later.select(later.time <= later.ranks.max(np.partition(later.time, count)[count]))


def _of_withheld_users(log: Interactions) -> Mask:
    share = min(_WITHHELD_USERS, _MOST_REPLAYED / 2 / log.ranks.total(len(log)))
    return splits.whole_users(log, share)


def _of_withheld_items(log: Interactions, catalog: Catalog) -> Mask:
    """The events of a few items that the catalog describes. None of them is a best seller."""
    described = catalog.items.rows(log.items) >= 0
    if described.sum() < _FEWEST_DESCRIBED or not (catalog.attributes.columns or catalog.vector):
        return np.zeros(len(log), bool)
    sales = log.ranks.sum(np.bincount(log.item, minlength=len(log.items)))
    # A best seller has at least 0.5% of all events.
    described &= sales < sales.sum() / 200
    return np.asarray((described & (splits.lots(log.items) < _WITHHELD_ITEMS))[log.item])


def _earlier(log: Interactions, held: Mask, split: str) -> Interactions:
    """The events that are not held out. A split by time also drops later baskets without a user."""
    earlier = log.select(~held)
    guests = log.anonymous
    if split != "time" or guests is None or guests.time is None or earlier.time is None:
        return earlier
    end = log.ranks.max(earlier.time.max())
    return replace(earlier, anonymous=guests.select(guests.time <= end))


def _histories_without(log: Interactions, held: Mask, items: Vocabulary) -> Histories:
    return Histories.of(log.select(~held).with_items(items))


def _splits(log: Interactions, wanted: str | None) -> Iterator[tuple[str, Mask, int]]:
    """The splits to try, in order: a name, the held-out events, and the fewest users needed."""
    if wanted == "time" or (wanted is None and log.time is not None):
        yield "time", splits.by_time(log, 0.1), 1000
        yield "time", splits.by_time(log, 0.2), FEWEST_USERS
    if wanted == "last" or (wanted is None and log.moments):
        yield "last", splits.last_step(log, _MOST_REPLAYED), FEWEST_USERS
    if wanted in (None, "random"):
        yield "random", splits.by_hash(log, 0.2), FEWEST_USERS
