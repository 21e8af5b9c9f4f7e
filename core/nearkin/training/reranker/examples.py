"""Builds the reranker's training examples from shown lists and the items chosen from them.

The lists are padded or sampled to one width. The linear term and the network both learn from the
resulting arrays.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.read_options import MOST_VALUES
from nearkin.data.reranking import ChosenList
from nearkin.reranking.features import ListFeatures
from nearkin.training.ranker.descent import Examples, Scaling

T = TypeVar("T")

ABSENT = -1e4  # the logit offset that masks a padding cell
WIDEST = 40  # the most candidates kept for one list; a longer list is sampled
_LEADERS = 20  # the top candidates of a list, which are always in its sample
_SCALED_LISTS = 2000  # the most lists that the features' scaling is fitted on
_MOST_TYPES = 6  # event types that become features
_MOST_CONTEXTS = 12  # context values, such as one country, that become features
_MOST_CROSSES = 48  # feature crosses of a context and a value
_FEWEST_USERS = 5  # per value, type or context, so that one visitor cannot create a feature
_LEAST_SHARE = 0.02  # of all users, that a context needs to become a feature


class ListExamples(NamedTuple):
    examples: Examples
    places: Rows  # (lists, candidates): each cell's place in the order shown
    ranks: Rows  # (lists, candidates): the same, counted from the first page

    def take(self, lists: slice) -> "ListExamples":
        return ListExamples(self.examples.take(lists), self.places[lists], self.ranks[lists])


def features_for(lists: Sequence[ChosenList]) -> ListFeatures:
    """Choose as features the candidate values, event types and contexts that enough users have."""
    values: set[tuple[str, str]] = set()
    types: set[tuple[str, str]] = set()
    contexts: set[tuple[str, tuple[str, str]]] = set()
    for one in lists:
        reranking = one.reranking
        values.update((one.user, name) for name in reranking.candidates.values)
        types.update((one.user, name) for name in reranking.touches.types if name)
        contexts.update((one.user, pair) for pair in reranking.context.items() if pair[1])
    fewest = max(_FEWEST_USERS, _LEAST_SHARE * len({one.user for one in lists}))
    common_values = _commonest(values, MOST_VALUES, _FEWEST_USERS)
    common_contexts = _commonest(contexts, _MOST_CONTEXTS, fewest)
    return ListFeatures(
        common_values,
        _commonest(types, _MOST_TYPES, _FEWEST_USERS),
        common_contexts,
        crossed_values=min(len(common_values), _MOST_CROSSES // max(len(common_contexts), 1)),
    )


def scaling_for(lists: Sequence[ChosenList], features: ListFeatures) -> Scaling:
    """Fit the feature scaling on a sample that is spread evenly over `lists`."""
    sample = lists[:: len(lists) // _SCALED_LISTS + 1]
    columns = []
    for one in sample:
        step = len(one.shown) // WIDEST + 1
        columns.append(features.compute(one.reranking)[:, one.shown[::step]])
    return Scaling.of(np.hstack(columns).T)


def examples_of(
    lists: Sequence[ChosenList], features: ListFeatures, scaling: Scaling, rng: np.random.Generator
) -> ListExamples:
    """Encode each list's shown candidates. The chosen candidates share a target of 1 equally.

    Candidates that were not shown are left out, since the user could not choose them.
    """
    shape = len(lists), min(max(len(one.shown) for one in lists), WIDEST)
    codes = np.zeros((*shape, features.count), np.int16)
    offsets = np.full(shape, ABSENT, np.float32)
    targets = np.zeros(shape, np.float32)
    places = np.zeros(shape, np.int64)
    for row, one in enumerate(lists):
        own, own_offsets = _sample(one, rng)
        width = len(own)
        codes[row, :width] = scaling.codes(features.compute(one.reranking).T[one.shown[own]])
        offsets[row, :width] = own_offsets
        are_chosen = (own[:, None] == one.chosen).any(axis=1)
        targets[row, :width] = are_chosen / are_chosen.sum()
        places[row, :width] = own
    first_ranks = np.array([one.reranking.offset for one in lists])
    return ListExamples(Examples(codes, offsets, targets), places, places + first_ranks[:, None])


def _sample(one: ChosenList, rng: np.random.Generator) -> tuple[Rows, Floats]:
    """The positions of at most `WIDEST` shown candidates, and each one's log sampling weight."""
    length = len(one.shown)
    if length <= WIDEST:
        return np.arange(length), np.zeros(length, np.float32)
    is_kept = np.arange(length) < _LEADERS
    is_kept[one.chosen[: (WIDEST - _LEADERS) // 2]] = True
    kept = is_kept.nonzero()[0]
    others = (~is_kept).nonzero()[0]
    drawn = rng.choice(others, WIDEST - len(kept), replace=False)
    offsets = np.zeros(WIDEST, np.float32)
    offsets[len(kept) :] = np.log(len(others) / len(drawn))
    return np.append(kept, drawn), offsets


def _commonest(uses: Iterable[tuple[str, T]], most: int, fewest_users: float) -> tuple[T, ...]:
    """The `most` things with the most users, given distinct (user, thing) pairs.

    A thing with fewer than `fewest_users` users is left out.
    """
    users = Counter(thing for _, thing in uses)
    by_users = sorted(users, key=lambda thing: (-users[thing], str(thing)))
    return tuple(thing for thing in by_users[:most] if users[thing] >= fewest_users)
