"""Prepares a log for training: applies the transforms, caps heavy users and shortens pauses.

Heavy users have far more events than any usual one, and are also left out of validation. Long
pauses in the log are shortened, so that a few stray dates cannot distort the decay of old events.
"Choices" are events on the lists that callers sent for reranking, which validation leaves out too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.data.heavy_users import HeavyUsers
from nearkin.data.interactions import Interactions
from nearkin.data.reranking import ChosenList
from nearkin.data.timeline import stray_times
from nearkin.machine import require_memory
from nearkin.plugin.registry import Registry
from nearkin.training.recipe import Recipe
from nearkin.training.reranker.logged_choices import without_logged_choices

_BYTES_AN_EVENT = 48  # memory needed beside the log, to split it and to sort it into a graph


@dataclass(frozen=True, eq=False)
class CleanLog:
    whole: Interactions  # for the final fit
    without_choices: Interactions  # `whole` less the choices from logged lists; usually the same
    dates: Floats | None  # of `without_choices`, as they were before the pauses were shortened
    heavy_users: HeavyUsers
    warnings: tuple[str, ...]

    def to_validate_on(self) -> Interactions:
        return self.heavy_users.left_out(self.without_choices)

    def for_reranker(self) -> Interactions:
        """A reranker learns from the log's own events only where it has shown lists."""
        return self.whole if self.whole.shown is None else self.heavy_users.left_out(self.whole)


def cleaned(
    log: Interactions, recipe: Recipe, registry: Registry, logged_lists: Sequence[ChosenList]
) -> CleanLog:
    times = log.all_times
    strays = None if times is None else stray_times(times, log.ranks)
    log = recipe.transformed(log, registry)
    heavy_users = HeavyUsers.find(log)
    log = heavy_users.capped(log)

    without_choices, dates = _on_timeline(without_logged_choices(log, logged_lists))
    has_choices = log.ranks.total(len(log) - len(without_choices)) > 0
    log = log.on_timeline() if has_choices else without_choices

    remedy = "Use --transform window, a larger machine, or several machines."
    require_memory(len(log) * _BYTES_AN_EVENT, f"Training on {len(log):,} events", remedy)
    warnings = tuple(filter(None, [strays, heavy_users.warning]))
    return CleanLog(log, without_choices, dates, heavy_users, warnings)


def _on_timeline(log: Interactions) -> tuple[Interactions, Floats | None]:
    """The log with its long pauses shortened, and its events' own dates."""
    dates = log.time
    log = log.on_timeline()
    if dates is not None and log.time is not None and dates is not log.time:
        dates = np.minimum(dates, log.time)  # a date far in the future counts as the log's end
    return log, dates
