"""`Request`, which asks for one list, and `Recommendations`, which is the answer.

Both name users and items by the caller's ids. A request checks its values as it is made. Its
`shelf` is the kind of list, such as trending, and None means "for you".
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from nearkin.data.candidate_list import CandidateList
from nearkin.data.reranking import Reranking
from nearkin.errors import InputError
from nearkin.query.filters import Filter
from nearkin.query.placement import Placement
from nearkin.query.shelf import Shelf
from nearkin.text.synonyms import NO_SYNONYMS, Synonyms

LONGEST_QUERY = 256  # characters of a search text
_LARGEST_COORDINATE = 1e15  # its square still fits a float32


class Cap(NamedTuple):
    """At most so many items of a list share a value of the attribute."""

    attribute: str
    most: int


class Boost(NamedTuple):
    """Multiplies the score of the items that meet the filter, or divides one below zero."""

    filter: Filter
    factor: float


@dataclass(frozen=True)
class Request:
    """One list for a user, for an anonymous `history` of items, or for both together."""

    user: str | None = None
    k: int = 10
    history: Sequence[str] = ()
    exclude: Sequence[str] = ()
    only: Sequence[str] | None = None  # None allows every item
    filter: Filter | None = None
    include_seen: bool | None = None  # None: as the model was trained
    explain: bool = False
    diversity: float = 0.0  # 0 ranks by score alone, 1 by variety alone
    cap: Cap | None = None
    _: KW_ONLY
    query: str = ""  # a search; on a shelf, it keeps the items with all of its words
    prefix: bool = False  # whether the query's last word may be the start of one
    synonyms: Synonyms = NO_SYNONYMS
    offset: int = 0  # items to pass over
    boosts: Sequence[Boost] = ()
    shelf: Shelf | None = None
    context: Mapping[str, str] = field(default_factory=dict, hash=False)  # a value by column
    segment: str = ""  # the value of the first column of context
    vector: Sequence[float] = ()  # an exported one: a user's, or for the shelf similar an item's
    placement: Placement | None = None  # its filter and rules; `Placements.applied` sets the rest
    attributes: Sequence[str] = ()  # those to give with each item
    candidates: CandidateList | None = None  # the caller's own list, to be put in a better order

    def __post_init__(self) -> None:
        if self.k < 1:
            raise InputError(f"k must be at least 1; got {self.k}.")
        if len(self.query) > LONGEST_QUERY:
            raise InputError(
                f"query has {len(self.query):,} characters, and the limit is {LONGEST_QUERY}."
            )
        if not 0 <= self.diversity <= 1:
            raise InputError(f"diversity must be between 0 and 1; got {self.diversity}.")
        if self.cap is not None:
            object.__setattr__(self, "cap", _checked_cap(self.cap))
        if self.shelf and self.shelf not in list(Shelf):
            raise InputError(f"shelf must be one of {', '.join(Shelf)}; got {self.shelf!r}.")
        if self.offset < 0:
            raise InputError(f"offset must be at least 0; got {self.offset}.")
        if len(self.vector):
            object.__setattr__(self, "vector", _checked_vector(self.vector))
        if self.candidates is not None:
            self._check_beside_candidates()
        if self.boosts != ():
            object.__setattr__(self, "boosts", _checked_boosts(self.boosts))

    def _check_beside_candidates(self) -> None:
        rivals = {"shelf": self.shelf, "query": self.query.strip(), "vector": self.vector}
        for name, given in rivals.items():
            if given:
                raise InputError(f"candidates and {name} both say which list to make. Give one.")

    @property
    def depth(self) -> int:
        """How many items the list must have for this page to be full."""
        return self.offset + self.k


def _checked_cap(given: tuple[str, int]) -> Cap:
    """A plain pair will do."""
    cap = Cap(*given)
    if cap.most < 1:
        raise InputError(f"cap.most must be at least 1; got {cap.most}.")
    return cap


def _checked_boosts(given: Iterable[tuple[Filter, float]]) -> tuple[Boost, ...]:
    boosts = tuple(Boost(*boost) for boost in given)
    for place, (_, factor) in enumerate(boosts):
        if not 0 < factor < math.inf:
            raise InputError(f"boosts[{place}].factor must be above 0, and finite; got {factor}.")
    return boosts


def _checked_vector(given: Sequence[float]) -> tuple[float, ...]:
    try:
        vector = tuple(map(float, given))
    except (TypeError, ValueError):
        raise InputError("vector must be one flat list of numbers.") from None
    for place, value in enumerate(vector):
        if not abs(value) <= _LARGEST_COORDINATE:
            raise InputError(
                f"vector[{place}] is {value:g}. Give finite numbers, of at most "
                f"{_LARGEST_COORDINATE:g} in size."
            )
    return vector


class Basis(StrEnum):
    """What a list is based on: a trained vector, one computed from a history, or popularity."""

    TRAINED = "trained"
    FOLDED_IN = "folded in"
    POPULAR = "popular"


class Recommendation(NamedTuple):
    id: str
    score: float
    because: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recommendations:
    """A list, best first. Iterating gives each item's id, score and reasons."""

    items: list[str]
    scores: list[float]
    source: Basis
    because: list[tuple[str, ...]] | None = None  # if the request asked to explain
    rules: list[tuple[str, ...]] | None = field(default=None, kw_only=True)  # of a placement, too
    attributes: list[dict[str, Any]] | None = field(default=None, kw_only=True)  # if it named any
    corrected_query: str = ""  # what was searched, if it is not what was typed
    reranking: Reranking | None = field(default=None, compare=False, repr=False, kw_only=True)
    missing_values: int = field(default=0, kw_only=True)  # that candidates lack and the model reads

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rank: int) -> Recommendation:
        because = self.because[rank] if self.because else ()
        return Recommendation(self.items[rank], self.scores[rank], because)

    def __iter__(self) -> Iterator[Recommendation]:
        return (self[rank] for rank in range(len(self)))
