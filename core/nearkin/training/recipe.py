"""`Recipe`: how a model is to be trained (method, transforms, index and settings), without data.

A "rank" is one process of a distributed training, and has nothing to do with the ranker. A plugin's
`spread` says whether each rank works on its own shard of the users, or on a copy of the whole log.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.data.catalog import Catalog
from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.data.sharding import gathered, require_on_each, share_of
from nearkin.data.undoing import apply_undos
from nearkin.data.weighting import Weighting
from nearkin.distributed.cluster import Cluster
from nearkin.errors import InputError
from nearkin.machine import usable_cores
from nearkin.options import Option, options_of
from nearkin.plugin.registry import Registry
from nearkin.plugin.roles import Embedder, Index, Plugins, SignalMaker
from nearkin.plugin.run import Progress, Run
from nearkin.ranks import ALONE, Ranks, Spread
from nearkin.settings import ModelSettings, RecipeSettings
from nearkin.text.encoder_files import load_encoder
from nearkin.training.holdout import Holdout, hold_out
from nearkin.training.search import open_options

DEFAULT_METHOD = "auto"
EXACT_INDEX = "exact"


class PluginChoice(NamedTuple):
    """A plugin's name, and options for it as text or as values."""

    name: str
    options: Mapping[str, Any] = {}


@dataclass(frozen=True)
class Recipe(RecipeSettings):
    method: PluginChoice | Embedder = field(default=PluginChoice(DEFAULT_METHOD))
    transforms: tuple[PluginChoice, ...] = ()
    index: PluginChoice | None = None  # None picks one by measured cost and recall
    ranks: Ranks = ALONE

    def check(self, registry: Registry) -> None:
        """Refuse an unknown name or option before any long work."""
        embedder = self.embedder(registry)
        if self.ranks.size > 1:
            self._check_spread(embedder, registry)
        self.searched(embedder)
        for name, options in self.transforms:
            registry.transforms[name].configure(options)
        if self.index is not None:
            registry.indexes[self.index.name].configure(self.index.options)
        if self.text_encoder:
            load_encoder(self.text_encoder)

    def model_settings(self) -> dict[str, Any]:
        """The settings that affect the trained model."""
        names = [*options_of(ModelSettings), "text_encoder"]
        return {name: getattr(self, name) for name in names}

    def embedder(self, registry: Registry) -> Embedder:
        if isinstance(self.method, Embedder):
            return self.method
        plugins = Plugins(list(registry.embedders), list(registry.signals))
        return registry.embedders[self.method.name].among(plugins, self.method.options)

    def wants_ranker(self, embedder: Embedder) -> bool:
        return embedder.wants_ranker if self.ranker is None else self.ranker

    def signal_makers(
        self, embedder: Embedder, registry: Registry, weighting: Weighting
    ) -> list[SignalMaker]:
        """The signal plugins that the ranker may learn from, on a log with this weighting."""
        offers_seen = self.include_seen or weighting.offers_seen
        return [
            maker()
            for maker in registry.signals
            if maker.name not in embedder.signals_left_out
            and (offers_seen or not maker.for_repeats)
        ]

    def searched(self, embedder: Embedder) -> list[Option]:
        """The options that `tune` may change."""
        given = self.method.options if isinstance(self.method, PluginChoice) else {}
        return open_options(embedder, given) if self.tune else []

    def transformed(self, log: Interactions, registry: Registry) -> Interactions:
        """Apply undos and transforms. Ranks gather the whole log only if a plugin needs that."""
        if self.embedder(registry).spread is Spread.COPIES:
            log = gathered(log)
        log = apply_undos(log)
        marks = log.marks
        user_table = log.user_table
        ranks = log.ranks
        for name, options in self.transforms:
            step = registry.transforms[name].configure(options)
            if step.spread is Spread.USERS:
                log = replace(step.apply(log.aligned()), ranks=ranks)
            else:
                log = share_of(step.apply(gathered(log)), ranks)
            if not ranks.total(len(log)):
                raise InputError(f"The transform {name} leaves no events. Loosen its options.")
            require_on_each(len(log), ranks)
        return replace(log.aligned(), marks=marks, user_table=user_table)

    def holdout(
        self,
        log: Interactions,
        catalog: Catalog,
        embedder: Embedder,
        max_measured_hash: float = 1.0,
        *,
        always_with_ranker: bool = False,
    ) -> Holdout | None:
        """Split the log for validation, or return None if it is too small.

        Only users whose id's hash, from 0 to 1, is below `max_measured_hash` are measured, unless
        they are too few. `always_with_ranker` allows a ranker even on a log that has neither order
        nor text.
        """
        ranks = self.ranks
        held = hold_out(
            log,
            self.seed,
            self.include_seen,
            catalog,
            self.split,
            for_ranker=self.wants_ranker(embedder),
            max_measured_hash=max_measured_hash,
            always_with_ranker=always_with_ranker,
        )
        if held is None or log.ranks is ranks:
            return held
        users = held.tuning.users[ranks.rank :: ranks.size]  # every rank has the whole log
        require_on_each(len(users), ranks)
        return replace(held, tuning=replace(held.tuning, users=users, ranks=ranks))

    def graph(self, log: Interactions, catalog: Catalog) -> Graph:
        return replace(Graph.of(log), catalog=catalog)

    def indexes(self, registry: Registry) -> list[Index]:
        """The indexes to try, in order. An approximate one must earn its place by its recall."""
        if self.ranks.rank:  # only rank 0's index is stored
            return [registry.indexes[EXACT_INDEX]()]
        if self.index is not None:
            return [registry.indexes[self.index.name].configure(self.index.options)]
        tried = [index() for index in registry.indexes if index.default_candidate]
        return [*tried, registry.indexes[EXACT_INDEX]()]

    def among(self, ranks: Ranks) -> Self:
        """The recipe for one rank of a cluster: its share of the machine's cores, and its GPU."""
        if not isinstance(ranks, Cluster):
            return self
        device = f"cuda:{ranks.local_rank}" if self.device == "cuda" else self.device
        return replace(self, ranks=ranks, threads=self.threads or ranks.cores, device=device)

    def _check_spread(self, embedder: Embedder, registry: Registry) -> None:
        embedder.check_spread(method.name for method in registry.embedders if method.spread)
        if not self.wants_ranker(embedder):
            return
        if embedder.spread is Spread.COPIES:
            raise InputError(
                f"Each rank fits {embedder.name} to the whole log, so they cannot share a ranker. "
                "Run without torchrun, or without --ranker."
            )
        for maker in registry.signals:
            if not maker.spread and maker.name not in embedder.signals_left_out:
                raise InputError(
                    f"The signal {maker.name} does not declare how ranks share it. Run without "
                    f"torchrun, or with --set without={maker.name}."
                )

    def run(self, progress: Progress) -> Run:
        """A fresh context, so that each fit draws the same random numbers."""
        rng = np.random.default_rng(self.seed)
        return Run(rng, self.threads or usable_cores(), self.device, progress, ranks=self.ranks)
