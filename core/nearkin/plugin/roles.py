"""The base classes of plugins: methods, signal makers, transforms and indexes.

A method (`Embedder`) learns vectors from a graph. A signal maker offers features to the ranker, the
second-stage model. A transform changes the log before training, and an index searches the item
vectors. `auto` is the default method, which tries others within a budget of time. The base class of
sources is in `source`.

A "rank" is one process of a distributed training.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.errors import InputError
from nearkin.features.feature import Feature
from nearkin.options import Configurable, options_of
from nearkin.plugin.run import Run
from nearkin.ranks import Spread
from nearkin.scoring.embedding import Embedding


@dataclass(frozen=True)
class Cost:
    """A rough estimate of one fit."""

    seconds: float  # of CPU time
    memory: float  # bytes at the peak
    remedy: str = "Lower the option dim, or use less data."  # for when the memory is not there


@dataclass(frozen=True)
class Embedder(Configurable, ABC):
    """A method: a frozen dataclass whose fields are its options.

    An option left at None is the method's to tune. Import heavy libraries inside `fit`.
    """

    default_candidate: ClassVar[bool] = False  # whether `auto` tries it; it then needs `cost`
    preference: ClassVar[float] = 0  # `auto` spends its budget on the highest first
    needs_budget: ClassVar[bool] = False  # True if `auto` tries it only with a raised `budget`
    recommends: ClassVar[bool] = True  # False if it is not meant to beat popularity
    bipartite_only: ClassVar[bool] = False  # True if it cannot embed a plain graph
    uses_order: ClassVar[bool] = False  # True if it needs each user's events in order
    uses_text: ClassVar[bool] = False  # True if it needs the titles or attributes of a catalogue
    spread: ClassVar[Spread | None] = None  # how several ranks share a fit, if they can

    @abstractmethod
    def fit(self, graph: Graph, run: Run) -> Embedding:
        """Learn the graph's vectors."""

    def cost(self, graph: Graph) -> Cost | None:
        """What `fit` would take. A fit that cannot get its memory is refused before it starts."""
        return None

    def within(self, seconds: float, graph: Graph) -> Self:
        """The best variant whose `cost` is at most `seconds`, if the method can vary its work."""
        return self

    @classmethod
    def among(cls, plugins: "Plugins", values: Mapping[str, Any]) -> Self:
        """Configured from a user's options. A method that is made of others finds them here."""
        return cls.configure(values)

    def check_spread(self, able: Iterable[str]) -> None:
        """Refuse distributed training, unless this method supports it, as those in `able` do."""
        if not self.spread:
            raise InputError(
                f"{self.name} does not declare how to share a fit among ranks. Run it without "
                f"torchrun, or choose from: {', '.join(able)}."
            )

    @property
    def wants_ranker(self) -> bool:
        """Whether it gets a ranker where neither `--ranker` nor `--no-ranker` is given."""
        return False

    @property
    def signals_left_out(self) -> Collection[str]:
        """The names of the signals that this method's ranker must not read."""
        return ()

    @property
    def fit_warnings(self) -> Collection[str]:
        """Warnings for the user, about the fit that resolved this method's options."""
        return ()

    def following(self, options: Mapping[str, Any]) -> Self:
        """A copy with the options of an earlier fit, as they come back from JSON."""
        declared = options_of(type(self))
        values: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in options.items()
            if name in declared
        }
        return replace(self, **values)

    def under_ranker(self, features: Collection[str] | None) -> Self:
        """The method as it is refitted for a ranker that reads these features, or for none."""
        return self

    def frugal(self, graph: Graph) -> Self | None:
        """The method at its usual cost, which is tuned first. None unless its budget was raised."""
        return None

    def richer(self, found: Self, graph: Graph, run: Run) -> Self:
        """What the `frugal` method `found`, and what the rest of the budget can add to that."""
        return self

    @property
    def additions(self) -> Collection[str]:
        """The names of the methods in it that `richer` added."""
        return ()


@dataclass(frozen=True)
class SignalMaker(Configurable, ABC):
    """A plugin that offers the ranker further features. Training keeps the ones that help."""

    topic: ClassVar[str]  # the heading for its features in the report of `train`
    for_repeats: ClassVar[bool] = False  # True if its features only help with `--include-seen`
    spread: ClassVar[Spread | None] = None  # `USERS` if it adds up the ranks' users itself

    @abstractmethod
    def make(self, graph: Graph, run: Run) -> Mapping[str, sparse.csr_array | Feature]:
        """The signals by name, or none if the graph has no data for them.

        A signal is `ItemFacts`, or an (items, items) table of how strongly each item suggests each
        other. The method is called again for the final fit on all the data.
        """


class Plugins(NamedTuple):
    methods: Collection[type[Embedder]]
    signals: Collection[type[SignalMaker]]


@dataclass(frozen=True)
class Transform(Configurable, ABC):
    """A step between reading and training. Change weights only with `Interactions.rescaled`."""

    spread: ClassVar[Spread | None] = None  # `USERS` if it can take one rank's users at a time

    @abstractmethod
    def apply(self, log: Interactions) -> Interactions:
        """The log to train on."""


class Searcher(ABC):
    """A built index."""

    @abstractmethod
    def search(self, queries: Floats, k: int) -> tuple[Floats, Rows]:
        """The k largest inner products of each query, falling, and their rows; -1 pads."""

    def search_among(self, query: Floats, k: int, allowed: Mask) -> Rows:
        """For a (1, dim) query, the best k of the rows that are allowed, or as many as it finds.

        By default it searches deeper until it has them. An index that can filter should do that.
        """
        size = len(allowed)
        depth = math.ceil(1.1 * k * size / max(int(np.count_nonzero(allowed)), 1))
        while True:
            [rows] = self.search(query, min(depth, size))[1]
            rows = rows[(rows >= 0) & allowed[rows]]
            if len(rows) >= k or depth >= size:
                return np.asarray(rows[:k])
            depth *= 4

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write files, and no pickle, into an empty folder."""


@dataclass(frozen=True)
class Index(Configurable, ABC):
    """A way to search item vectors by inner product."""

    exact: ClassVar[bool] = False
    default_candidate: ClassVar[bool] = False  # whether it is tried unasked on a large catalogue

    @abstractmethod
    def build(self, vectors: Floats, run: Run) -> Searcher:
        """Index float32 vectors, one row an item."""

    @abstractmethod
    def load(self, folder: Path) -> Searcher:
        """Open what `Searcher.save` wrote. Map the files, so that workers share them."""
