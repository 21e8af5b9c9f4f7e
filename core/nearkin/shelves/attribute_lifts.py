"""How the taste of users with some attributes, such as an age, differs from everyone's.

It personalises the popular list for a user without events, and gives the ranker a feature. This is
the model as it is served, and `attribute_fit.py` fits it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.cached import cached
from nearkin.data.context import normalized
from nearkin.data.quantities import quantity
from nearkin.data.vocabulary import Vocabulary
from nearkin.scoring.part import Part

_LOWEST_LIFT = 0.05  # a floor, since a linear model may predict a negative lift

_number_of = lru_cache(1 << 15)(quantity)


@dataclass(frozen=True, eq=False)
class AttributeEncoder:
    """Turns the values of one attribute into terms: categories, and ranges of numbers."""

    name: str
    cuts: tuple[tuple[float, ...], ...] = ()  # each tuple is one way to bin the numbers

    def terms(self, value: Any) -> Iterator[str]:
        if isinstance(value, list):
            for entry in value:
                yield from self.terms(entry)
        elif value is not None and self.cuts:
            yield from self._ranges(value)
        elif value is not None:
            yield f"{self.name}={normalized(str(value)).removesuffix('.0')}"

    def _ranges(self, value: str | float) -> Iterator[str]:
        number = _number_of(value) if isinstance(value, str) else value
        if number is None:
            return
        for binning, cuts in enumerate(self.cuts):
            bin_number = sum(cut <= number for cut in cuts)
            yield f"{self.name}~{binning}~{bin_number}"


@dataclass(frozen=True, eq=False)
class AttributeLifts(Part):
    """A linear model from a user's attributes to each popular item's lift.

    The lift is the item's share among such users, divided by its share among all users.
    """

    kind = "attribute-lifts"
    encoders: tuple[AttributeEncoder, ...]  # of the attributes that predict taste
    terms: Vocabulary
    items: Rows  # the most popular ones, in the order of their rows
    weights: Floats  # (terms, items)
    intercept: Floats  # (items,)

    @property
    def attributes(self) -> list[str]:
        return [encoder.name for encoder in self.encoders]

    def profile(self, values: Mapping[str, Any]) -> "Profile | None":
        """The profile of a user with these attributes. None if the model knows no such value."""
        terms = {term for one in self.encoders for term in one.terms(values.get(one.name))}
        rows = self.terms.rows_of(sorted(terms))
        rows = rows[rows >= 0]
        return Profile(self, rows) if len(rows) else None

    @cached
    def columns(self) -> Rows:
        """By item row, the index in `items`, or -1. The last entry stands for all later rows."""
        columns = np.full(self.items[-1] + 2, -1, np.int32)
        columns[self.items] = np.arange(len(self.items))
        return columns


@dataclass(frozen=True, eq=False)
class Profile:
    """One user's attributes, as the model reads them."""

    model: AttributeLifts
    terms: Rows

    def lifts(self, items: Rows) -> Floats:
        """Each item's lift for this user. 1 for an item that is new, or too rare to tell."""
        columns = self.model.columns.take(items, mode="clip")
        weights = self.model.weights[self.terms[:, None], columns]
        lifts = np.maximum(self.model.intercept[columns] + weights.sum(axis=0), _LOWEST_LIFT)
        lifts[columns < 0] = 1
        return np.asarray(lifts)
