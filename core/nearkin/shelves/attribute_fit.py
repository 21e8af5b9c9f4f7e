"""Fits `AttributeLifts`: a ridge regression from users' attributes to the items that they took.

It personalises the popular list for users who have no events yet. An item's lift is its share among
users with some attributes, over its share among all users. The regression's inputs are "terms": the
attributes' categories, and bins of their numbers.

Each attribute is cross-validated alone. That chooses its penalty, and leaves it out unless it
predicts the items of other users.

A "rank" is one process of a distributed training, which holds a share of the users.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.data.catalog import Catalog
from nearkin.data.interactions import Interactions
from nearkin.data.splits import lots
from nearkin.data.vocabulary import Vocabulary
from nearkin.ranks import Ranks
from nearkin.shelves.attribute_lifts import AttributeLifts
from nearkin.shelves.attribute_terms import EncodedAttribute, values_by_attribute
from nearkin.shelves.pairs import ones_at

_MOST_USERS = 100_000  # about as many are sampled for the fit
_MOST_ITEMS = 8192  # only the most popular items get a lift
_MOST_CHECKED_ITEMS = 1024  # that the cross-validation predicts
_MOST_WEIGHTS = 4_000_000  # terms times items
_FOLDS = 10  # of the cross-validation
_PENALTIES = 10, 30, 100, 300, 1000, 3000, 10_000  # the ridge penalties to try, in users
_STANDARD_ERRORS = 3.0  # by which an attribute's gain must be above zero
_ROUNDING = 1e-9  # a smaller gain is taken for rounding error
_PRIOR = 3  # pseudo-users of each item, so that a rare one is lifted little


class _Useful(NamedTuple):
    """An attribute that has passed the cross-validation."""

    attribute: EncodedAttribute
    penalty: float


def fit_attribute_lifts(log: Interactions) -> AttributeLifts | None:
    """Fit the lifts, or return None if no attribute predicts which items users take."""
    table = log.user_table
    if table is None or not (table.attributes.num_columns or len(table.changes)):
        return None
    ranks = log.ranks
    users = _sample(log, table)
    if not ranks.total(len(users)):
        return None
    targets = _Targets.of(log, users)
    checked = targets.of_most_popular(_MOST_CHECKED_ITEMS)
    folds = _folds_by_hash(users)
    useful = []
    for name, values in values_by_attribute(table, users, ranks).items():
        attribute = EncodedAttribute.of(name, values, ranks)
        penalty = _best_penalty(attribute.inputs, checked, folds) if attribute.terms else None
        if penalty is not None:
            useful.append(_Useful(attribute, penalty))
    return _fit(useful, targets) if useful else None


def _sample(log: Interactions, table: Catalog) -> Vocabulary:
    """This rank's users who have attributes, sampled down if all ranks have too many."""
    upserted, _ = Vocabulary.encode(table.changes["item"])
    is_described = (table.items.rows(log.users) >= 0) | (upserted.rows(log.users) >= 0)
    share = _MOST_USERS / max(log.ranks.total(is_described.sum()), 1)
    return Vocabulary(log.users.ids.filter(is_described & (lots(log.users) < share)))


def _folds_by_hash(users: Vocabulary) -> Rows:
    """Each user's fold, by their hash's low digits, since `_sample` chose by the high ones."""
    return np.asarray((lots(users) * 2**20).astype(np.int64) % _FOLDS)


@dataclass(frozen=True, eq=False)
class _Targets:
    """Which of the popular items each user took."""

    items: Rows
    taken: sparse.csr_array  # (users, items), of ones
    popularity: Floats  # (items,), among the users of all ranks
    ranks: Ranks

    @classmethod
    def of(cls, log: Interactions, users: Vocabulary) -> "_Targets":
        rows = users.rows(log.users)[log.user]
        sampled = rows >= 0
        shape = len(users), len(log.items)
        taken = ones_at(rows[sampled], log.item[sampled], shape).astype(np.float64)
        popularity = log.ranks.sum(taken.sum(axis=0))
        every = cls(np.arange(len(log.items)), taken, popularity, log.ranks)
        return every.of_most_popular(_MOST_ITEMS)

    def of_most_popular(self, count: int) -> "_Targets":
        best = np.sort(np.argsort(-self.popularity, kind="stable")[:count])
        return _Targets(self.items[best], self.taken[:, best], self.popularity[best], self.ranks)

    def moments(self, inputs: sparse.csr_array, users: Rows) -> "_Moments":
        """The regression's sums over these `users`.

        A target is what a user took minus the items' usual shares of that many, so an attribute
        that only tells how active someone is predicts nothing.
        """
        inputs = inputs[users]
        taken = self.taken[users]
        lengths = taken.sum(axis=1)
        shares = self.popularity / self.popularity.sum()
        of_this_rank = _Moments(
            users=np.array([float(len(users))]),
            x=inputs.sum(axis=0),
            y=taken.sum(axis=0) - lengths.sum() * shares,
            xx=(inputs.T @ inputs).toarray(),
            xy=(inputs.T @ taken).toarray() - np.outer(inputs.T @ lengths, shares),
        )
        return _Moments(*map(self.ranks.sum, of_this_rank))


class _Moments(NamedTuple):
    """Sums over some users, with x for a user's terms and y for their targets."""

    users: Floats  # (1,)
    x: Floats
    y: Floats
    xx: Floats
    xy: Floats

    @property
    def mean(self) -> Floats:
        return self.x / max(self.users[0], 1)

    def centred(self, mean: Floats) -> tuple[Floats, Floats]:
        """`xx` and `xy`, with `mean` subtracted from each x."""
        crossed = np.outer(self.x, mean)
        xx = self.xx - crossed - crossed.T + self.users[0] * np.outer(mean, mean)
        return xx, self.xy - np.outer(mean, self.y)


def _best_penalty(inputs: sparse.csr_array, targets: _Targets, folds: Rows) -> float | None:
    """The best cross-validated ridge penalty. None unless it clearly lowers the squared error."""
    by_fold = [targets.moments(inputs, np.flatnonzero(folds == fold)) for fold in range(_FOLDS)]
    total = _Moments(*(np.sum(parts, axis=0) for parts in zip(*by_fold, strict=True)))
    gains = np.array([_gains(total, held_out) for held_out in by_fold])  # (folds, penalties)
    best = gains.mean(axis=0).argmax()
    error = gains[:, best].std(ddof=1) / np.sqrt(_FOLDS)
    is_useful = gains[:, best].mean() > _STANDARD_ERRORS * error + _ROUNDING
    return targets.ranks.agreed(float(_PENALTIES[best]) if is_useful else None)


def _gains(total: _Moments, held_out: _Moments) -> list[float]:
    """For each penalty, how far a fit to the other users lowers the held-out squared error."""
    others = _Moments(*(whole - part for whole, part in zip(total, held_out, strict=True)))
    xx, xy = others.centred(others.mean)
    test_xx, test_xy = held_out.centred(others.mean)
    # With weights W = inverse @ xy, the gain is 2 tr(W' test_xy) - tr(W' test_xx W). These two
    # products let each penalty use matrices of (terms, terms) only, and none as wide as the items.
    train_by_train = xy @ xy.T
    train_by_test = xy @ test_xy.T
    gains = []
    for penalty in _PENALTIES:
        inverse = np.linalg.inv(xx + penalty * np.eye(len(xx)))
        agreement = np.sum(inverse * train_by_test)
        squared_predictions = np.sum((inverse @ test_xx @ inverse) * train_by_train)
        gains.append(float(2 * agreement - squared_predictions))
    return gains


def _fit(useful: Sequence[_Useful], targets: _Targets) -> AttributeLifts:
    """Fit all the useful attributes jointly, so that correlated ones do not count twice."""
    attributes = [one.attribute for one in useful]
    inputs = sparse.hstack([attribute.inputs for attribute in attributes], format="csr")
    penalties = [one.penalty for one in useful for _ in one.attribute.terms]
    targets = targets.of_most_popular(_MOST_WEIGHTS // len(penalties))
    moments = targets.moments(inputs, np.arange(inputs.shape[0]))
    xx, xy = moments.centred(moments.mean)
    weights = np.linalg.solve(xx + np.diag(penalties), xy)
    weights *= moments.users[0] / (targets.popularity + _PRIOR)  # from a rate to a lift
    terms, rows = Vocabulary.encode([term for one in attributes for term in one.terms])
    return AttributeLifts(
        encoders=tuple(attribute.encoder for attribute in attributes),
        terms=terms,
        items=targets.items,
        weights=weights[np.argsort(rows)].astype(np.float32),
        intercept=(1 - moments.mean @ weights).astype(np.float32),
    )
