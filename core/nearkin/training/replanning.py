"""Decides when a retraining must give up the live version's plan, and search for a new one.

A plan is the method with its tuned options, and the ranker. Following it saves the search. Each
check here raises `StalePlanError` if the settings, the data or the quality have moved too far.

A "rank" is one process of a distributed training, which holds a share of the users.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Floats
from nearkin.data.interactions import Interactions
from nearkin.manifest import Quality, now
from nearkin.plugin.code import code_digest
from nearkin.plugin.registry import Registry
from nearkin.trained.plan import SearchRecord
from nearkin.training.digests import digest
from nearkin.training.holdout import Holdout
from nearkin.training.recipe import Recipe

_MOST_CHANGE = 0.25  # the share by which the number of events may grow or shrink
# The share of events that may be newer than the search, which tuned on about the latest tenth.
_MOST_NEWER = 0.1
# Standard errors by which quality may fall. It is less than the default of the gate, which refuses
# a worse version, so a new search is tried first.
_MOST_FALL = 2.0


class StalePlanError(Exception):
    """The live version's plan no longer suits. Its text says why."""


@dataclass(frozen=True)
class Situation:
    """What a training is given, as far as that decides whether an earlier plan still suits."""

    log: Interactions
    dates: Floats | None  # when the events happened; the log's timeline moves them past a pause
    settings: str  # a digest
    code: str  # a digest

    @classmethod
    def of(
        cls, log: Interactions, dates: Floats | None, recipe: Recipe, registry: Registry
    ) -> Self:
        embedder = recipe.embedder(registry)
        settings = digest(
            [embedder.name, embedder.settings(), recipe.transforms],
            recipe.model_settings(),
        )
        return cls(log, dates, settings, code_digest(registry.embedders, registry.signals))

    def record(self, holdout: Holdout, quality: Quality, *, is_whole: bool) -> SearchRecord:
        """The record of a search just made, against which later trainings check their own data."""
        log = self.log
        return SearchRecord(
            made=now(),
            settings=self.settings,
            code=self.code,
            traits=_traits(holdout),
            events=log.ranks.total(len(log)),
            end=None if log.time is None else float(log.ranks.max(log.time.max())),
            measured_below=holdout.measured_below,
            quality=quality,
            is_whole=is_whole,
        )

    def check_against(self, search: SearchRecord) -> None:
        """Check that the settings, the code and the amount of data are near the search's."""
        if self.settings != search.settings:
            raise StalePlanError("the settings have changed")
        if self.code != search.code:
            raise StalePlanError("the code of the plugins has changed")
        if not search.is_whole:
            raise StalePlanError("a method failed in the last search")
        log = self.log
        events = log.ranks.total(len(log))
        if abs(events / search.events - 1) > _MOST_CHANGE:
            raise StalePlanError(
                f"the log has {events:,} events, and had {search.events:,} at the last search"
            )
        if self.dates is not None and search.end is not None:
            newer = log.ranks.total(np.count_nonzero(self.dates > search.end))
            share = newer / log.ranks.total(len(self.dates))
            if share > _MOST_NEWER:
                raise StalePlanError(f"{share:.0%} of the events came after the last search")


def check_traits(holdout: Holdout, search: SearchRecord) -> None:
    """Check that the data is of the same kind as the search's, and is measured alike."""
    traits = _traits(holdout)
    changed = [name for name in traits if traits[name] != search.traits.get(name)]
    if changed:
        raise StalePlanError(f"the data differs from the last search's in its {', '.join(changed)}")
    if holdout.measured_below > search.measured_below:
        raise StalePlanError("too few of the users whom the last search left aside can be measured")


def check_quality(quality: Quality, searched: Quality, live: Quality | None) -> None:
    """Check that quality has not fallen, from the live version's or from the search's.

    The search's counts too, since many small falls add up.
    """
    for earlier in filter(None, [searched, live]):
        noise = _MOST_FALL * math.hypot(quality.lead_error, earlier.lead_error)
        if earlier.lead - quality.lead > noise:
            raise StalePlanError(
                f"with the live version's plan, the lead over popularity fell from "
                f"{100 * earlier.lead:.2f} to {100 * quality.lead:.2f} points of NDCG@20"
            )
    if quality.lead <= quality.lead_error and searched.lead > searched.lead_error:
        raise StalePlanError("the live version's plan no longer beats popularity")
    if quality.loses_to_most_bought and not searched.loses_to_most_bought:
        raise StalePlanError("the live version's plan now loses to each user's own most bought")


def _traits(holdout: Holdout) -> dict[str, str]:
    """Digests of what gives the options and the ranker's features their meaning."""
    data = holdout.data
    graph = data.graph
    weighting = data.weighting
    traits = {
        "split": holdout.split,
        "times": graph.times is not None,
        "event types": [sorted(weighting.types), weighting.goal, weighting.effects],
        "weights": [weighting.minimum, weighting.by_type],
        "context": [column.name for column in data.charts.contexts.columns],
        "items table": [sorted(graph.catalog.attributes.column_names), graph.catalog.vector],
        "users table": sorted(graph.user_table.attributes.column_names),
    }
    return {name: digest(value) for name, value in traits.items()}
