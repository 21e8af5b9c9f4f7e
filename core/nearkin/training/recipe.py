"""How a model is to be trained, apart from its data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.data.catalog import Catalog
from nearkin.data.dealing import gathered, require_on_each, share_of
from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.data.settling import settled
from nearkin.distributed.cluster import Cluster
from nearkin.errors import InputError
from nearkin.machine import usable_cores
from nearkin.options import Option
from nearkin.plugin.registry import Registry
from nearkin.plugin.roles import Embedder, Index
from nearkin.plugin.run import Progress, Run
from nearkin.ranks import ALONE, Ranks, Spread
from nearkin.settings import RecipeSettings
from nearkin.training.auto import Auto
from nearkin.training.holdout import Holdout, hold_out
from nearkin.training.search import open_options

DEFAULT_METHOD = Auto.name
EXACT_INDEX = "exact"


class Choice(NamedTuple):
    """A plugin's name, and options for it as text or as values."""

    name: str
    options: Mapping[str, Any] = {}


@dataclass(frozen=True)
class Recipe(RecipeSettings):
    method: Choice | Embedder = field(default=Choice(DEFAULT_METHOD))
    transforms: tuple[Choice, ...] = ()
    index: Choice | None = None  # None picks one by measured cost and recall
    ranks: Ranks = ALONE

    def check(self, registry: Registry) -> None:
        """Refuse an unknown name or option before any long work."""
        embedder = self.embedder(registry)
        if self.ranks.size > 1 and isinstance(embedder, Auto):
            embedder.require_spread()
        elif self.ranks.size > 1 and not embedder.spread:
            able = ", ".join(method.name for method in registry.embedders if method.spread)
            raise InputError(
                f"{embedder.name} does not declare how to share a fit among ranks. Run it without "
                f"torchrun, or choose from: {Auto.name}, {able}."
            )
        self.searched(embedder)
        for name, options in self.transforms:
            registry.transforms[name].configure(options)
        if self.index is not None:
            registry.indexes[self.index.name].configure(self.index.options)

    def embedder(self, registry: Registry) -> Embedder:
        if isinstance(self.method, Embedder):
            return self.method
        method = registry.embedders[self.method.name]
        if method is Auto:
            return Auto.among(registry.embedders, self.method.options, registry.signals)
        return method.configure(self.method.options)

    def searched(self, embedder: Embedder) -> list[Option]:
        """The options that `tune` may change."""
        given = self.method.options if isinstance(self.method, Choice) else {}
        return open_options(embedder, given) if self.tune else []

    def transformed(self, log: Interactions, registry: Registry) -> Interactions:
        """Of several ranks, each has it whole only where a method or a transform needs that."""
        if self.embedder(registry).spread is Spread.COPIES:
            log = gathered(log)
        marks, ranks = (log := settled(log)).marks, log.ranks
        for name, options in self.transforms:
            step = registry.transforms[name].configure(options)
            if step.spread is Spread.USERS:
                log = replace(step.apply(log.aligned()), ranks=ranks)
            else:
                log = share_of(step.apply(gathered(log)), ranks)
            if not ranks.total(len(log)):
                raise InputError(f"The transform {name} leaves no events. Loosen its options.")
            require_on_each(len(log), ranks)
        return replace(log.aligned(), marks=marks)

    def holdout(self, log: Interactions, catalog: Catalog, embedder: Embedder) -> Holdout | None:
        ranked, ranks = isinstance(embedder, Auto) and embedder.ranker, self.ranks
        held = hold_out(log, self.seed, self.include_seen, catalog, self.split, for_ranker=ranked)
        if held is None or log.ranks is ranks:
            return held
        users = held.tuning.users[ranks.rank :: ranks.size]  # all have the whole log
        require_on_each(len(users), ranks)
        return replace(held, tuning=replace(held.tuning, users=users, ranks=ranks))

    def graph(self, log: Interactions, catalog: Catalog) -> Graph:
        return replace(Graph.of(log), catalog=catalog)

    def indexes(self, registry: Registry) -> list[Index]:
        """The indexes to try, in order. An approximate one must earn its place by its recall."""
        if self.ranks.rank:  # only rank 0's is stored
            return [registry.indexes[EXACT_INDEX]()]
        if self.index is not None:
            return [registry.indexes[self.index.name].configure(self.index.options)]
        tried = [index() for index in registry.indexes if index.default_candidate]
        return [*tried, registry.indexes[EXACT_INDEX]()]

    def among(self, ranks: Ranks) -> Self:
        """For one of several ranks: with its share of its machine's cores, and its own GPU."""
        if not isinstance(ranks, Cluster):
            return self
        device = f"cuda:{ranks.local_rank}" if self.device == "cuda" else self.device
        return replace(self, ranks=ranks, threads=self.threads or ranks.cores, device=device)

    def run(self, progress: Progress) -> Run:
        """A fresh context, so that each fit draws the same random numbers."""
        rng = np.random.default_rng(self.seed)
        return Run(rng, self.threads or usable_cores(), self.device, progress, ranks=self.ranks)
