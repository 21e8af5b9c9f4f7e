"""Lists, set against held-out pairs, or against held-out steps one by one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.histories import Histories
from nearkin.evaluation import metrics
from nearkin.plugin.replay import Replay
from nearkin.plugin.run import Progress, quiet
from nearkin.plugin.validation import Validation
from nearkin.ranking.choice import Choice
from nearkin.ranking.current import Askers
from nearkin.ranking.recommender import Recommender
from nearkin.ranking.servable import Servable
from nearkin.ranks import Ranks
from nearkin.scoring.people import People

Test: TypeAlias = Validation | Replay
_BATCH = 1024


@dataclass(frozen=True, eq=False)
class Lists:
    """One for each user of a test, or for each of its steps."""

    items: Rows  # (lists, k); -1 where too few items qualify
    hits: Mask  # (lists, k)
    relevant: Rows  # (lists,): how many held-out items each has
    whose: Rows  # (lists,): its user, numbered from 0
    activity: Rows  # (lists,): how many items the user had by then

    def per_user(self, k: int) -> dict[str, Floats]:
        return metrics.per_user(self.hits, self.relevant, k)

    def on_all(self, ranks: Ranks) -> "Lists":
        """Those of every rank."""
        named = ranks.joined(self.whose * ranks.size + ranks.rank)
        whose = np.unique(named, return_inverse=True)[1]
        items, hits, relevant = map(ranks.joined, (self.items, self.hits, self.relevant))
        return Lists(items, hits, relevant, whose, ranks.joined(self.activity))

    def lead_over(self, other: "Lists") -> tuple[float, float]:
        """In NDCG@20, with its standard error. The unit is the user, whose lists are alike."""
        leads = self.per_user(20)["ndcg"] - other.per_user(20)["ndcg"]
        surplus = np.bincount(self.whose, leads - leads.mean())
        variance = (surplus**2).sum() * len(surplus) / max(len(surplus) - 1, 1)
        return float(leads.mean()), float(np.sqrt(variance) / len(leads))


def model_lists(servable: Servable, test: Test, k: int, progress: Progress = quiet) -> Lists:
    """What the recommender serves."""
    recommender = Recommender.of(servable)

    def served(askers: Askers) -> Rows:
        return served_to(recommender, askers, test.include_seen, k)

    return _lists(test, servable.histories, served, k, progress)


def new_item_lists(servable: Servable, test: Validation, k: int) -> Lists:
    """Of the unsold items alone, which follow the trained ones in `test.held_out`."""
    recommender = Recommender.of(servable)
    new = np.arange(len(recommender.items)) >= len(servable.graph.items)

    def served(askers: Askers) -> Rows:
        return recommender.lists(askers, Choice(len(new), askers.seen, new), k).items

    return _lists(test, servable.histories, served, k, quiet)


def served_to(recommender: Recommender, askers: Askers, include_seen: bool, k: int) -> Rows:
    banned = askers.seen.where(askers.seen.items < 0) if include_seen else askers.seen
    choice = Choice(len(recommender.items), banned, recommender.items.allowed(None))
    return recommender.lists(askers, choice, k).items


def popular_lists(test: Test, k: int, *, own_first: bool = False) -> Lists:
    """The most popular items that each may get; with `own_first`, after their own most bought."""
    graph = test.graph
    order = np.argsort(-graph.popularity, kind="stable")
    order = order[graph.offered[order]]

    def listed(askers: Askers) -> Rows:
        items = np.full((len(askers.seen), k), -1)
        for place, events in enumerate(np.split(askers.seen.items, askers.seen.starts[1:-1])):
            trained = events[events < len(graph.items)]
            own, counts = np.unique(trained[graph.offered[trained]], return_counts=True)
            best = order[: k + len(own)]
            if own_first or not test.include_seen:
                best = best[~np.isin(best, own)]
            if own_first:
                best = np.append(own[np.lexsort((-graph.popularity[own], -counts))], best)
            items[place, : min(len(best), k)] = best[:k]
        return items

    return _lists(test, graph.histories if own_first else graph.pairs, listed, k, quiet)


def hits_among(items: Rows, answers: sparse.csr_array) -> Mask:
    """Whether each of the (lists, any) items is among its list's answers."""
    rows, columns = answers.nonzero()
    cells = np.arange(len(items))[:, None] << 32 | items.astype(np.uint32)
    wanted = np.sort(np.append(rows.astype(np.int64) << 32 | columns, 1 << 62))
    return np.asarray(wanted[wanted.searchsorted(cells)] == cells)


def _lists(
    test: Test, trained: Histories, select: Callable[[Askers], Rows], k: int, progress: Progress
) -> Lists:
    whose = test.whose if isinstance(test, Replay) else test.users
    parts, done = [], 0
    for askers, answers, relevant in _questions(test, trained):
        progress("measuring", done, len(whose))
        items = select(askers)
        items, done = (
            np.pad(items, ((0, 0), (0, k - items.shape[1])), constant_values=-1),
            done + len(items),
        )
        parts.append((items, hits_among(items, answers), relevant, askers.seen.summed.lengths))
    items, hits, relevant, activity = map(np.concatenate, zip(*parts, strict=True))
    return Lists(items, hits, relevant, np.unique(whose, return_inverse=True)[1], activity)


def _questions(test: Test, trained: Histories) -> Iterator[tuple[Askers, sparse.csr_array, Rows]]:
    if isinstance(test, Replay):
        for batch in test.batches():
            people = batch.people(trained)
            seen = (
                people.trained.then(batch.before()) if len(test.graph.unsold) else people.histories
            )
            yield Askers(people, seen), *batch.answers()
    else:
        for users in np.split(test.users, range(_BATCH, len(test.users), _BATCH)):
            seen, answers = trained.take(users), test.held_out[users]
            yield (
                Askers(People.continued(users, seen, None), seen),
                answers,
                np.diff(answers.indptr),
            )
