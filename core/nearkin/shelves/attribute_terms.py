"""Encodes users' attributes as the inputs of a regression.

Each input is a *term*: one value of an attribute, or one range of its numbers. `attribute_fit.py`
regresses the items that users took on them. `ranks` are the processes of a distributed training,
which each hold some of the users, and must agree on the terms.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from nearkin.arrays import Floats
from nearkin.data.catalog import Catalog
from nearkin.data.quantities import are_quantities, quantities
from nearkin.data.terms import range_cuts
from nearkin.data.vocabulary import Vocabulary
from nearkin.ranks import Ranks
from nearkin.shelves.attribute_lifts import AttributeEncoder

_MOST_TERMS = 128  # of one attribute
_FEWEST_USERS = 10  # of a term, so that no name or address becomes one
_MOST_CATEGORIES = 32  # different numbers; with more, an attribute is read as ranges


class EncodedAttribute(NamedTuple):
    """One attribute of the sampled users, encoded as inputs of the regression."""

    encoder: AttributeEncoder
    terms: list[str]
    inputs: sparse.csr_array  # (users, terms), of ones

    @classmethod
    def of(cls, name: str, values: list[Any], ranks: Ranks) -> Self:
        numbers = _numbers(values)
        encoder = AttributeEncoder(name, ranks.agreed(_cuts(numbers)))
        if encoder.cuts:
            values = [None if np.isnan(number) else number for number in numbers.tolist()]
        by_user = [set(encoder.terms(value)) for value in values]
        terms = _commonest_terms(by_user, ranks)
        return cls(encoder, terms, _multi_hot(by_user, terms))


def values_by_attribute(table: Catalog, users: Vocabulary, ranks: Ranks) -> dict[str, list[Any]]:
    """Each attribute's value for each user, after upserts. All ranks get the same attributes."""
    upserted_users = table.changes["item"].to_pylist()
    upserts = dict(zip(upserted_users, table.changes["attributes"].to_pylist(), strict=True))
    changed = [upserts.get(user, "{}") for user in users] if upserts else []
    rows = list(table.described(table.items.rows(users), changed))
    own_names = {name for row in rows for name in row}
    names = set().union(*ranks.gather(sorted(own_names)))
    return {name: [row.get(name) for row in rows] for name in sorted(names)}


def _multi_hot(by_user: Sequence[set[str]], terms: Sequence[str]) -> sparse.csr_array:
    """(users, terms): 1 where the user has the term."""
    column_of = {term: column for column, term in enumerate(terms)}
    rows = [sorted(column_of[term] for term in own if term in column_of) for own in by_user]
    indptr = np.cumsum([0, *map(len, rows)])
    indices = np.array([column for row in rows for column in row], np.int64)
    return sparse.csr_array((np.ones(len(indices)), indices, indptr), (len(rows), len(terms)))


def _numbers(values: list[Any]) -> Floats:
    """The values as numbers. NaN for a missing value, or one that is no number, amount or date."""
    numbers = np.array([value if type(value) in (int, float) else np.nan for value in values])
    texts = pa.array([value if type(value) is str else None for value in values], pa.string())
    if texts.null_count < len(texts) and are_quantities(texts):
        return np.where(np.isnan(numbers), quantities(texts), numbers)
    return numbers


def _cuts(numbers: Floats) -> tuple[tuple[float, ...], ...]:
    """The edges of the ranges, or none if the numbers are few enough to be categories."""
    known = numbers[np.isfinite(numbers)]
    return range_cuts(known) if len(np.unique(known)) > _MOST_CATEGORIES else ()


def _commonest_terms(by_user: Sequence[set[str]], ranks: Ranks) -> list[str]:
    own = Counter(term for terms in by_user for term in terms)
    counts = Counter[str]()
    for some in ranks.gather(dict(own)):
        counts.update(some)
    common = [term for term, count in counts.items() if count >= _FEWEST_USERS]
    return sorted(common, key=lambda term: (-counts[term], term))[:_MOST_TERMS]
