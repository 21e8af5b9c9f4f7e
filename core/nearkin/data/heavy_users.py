"""Keeps one bot, or one shared account, from outweighing the other users of a log.

Such a user is trained on with only their latest events, and is left out of validation.

A "rank" is one process of a distributed training, which holds a share of the users.
"""

from dataclasses import dataclass, replace

import numpy as np

from nearkin.arrays import Mask
from nearkin.data.effects import Effect
from nearkin.data.interactions import Interactions
from nearkin.data.sorting import rank_in_group
from nearkin.data.splits import lots
from nearkin.data.timeline import sample_of
from nearkin.data.vocabulary import Vocabulary

# A user is heavy if their event count exceeds all three of these thresholds.
_FEWEST_EVENTS = 200
_TIMES_THE_99TH_PERCENTILE = 5
_SHARE_OF_THE_LOG = 0.001

_FEWEST_USERS = 20  # with fewer users, nobody counts as heavy: there is no norm


@dataclass(frozen=True)
class HeavyUsers:
    """The users who have far more events than any usual one."""

    ids: Vocabulary  # the heavy users on this rank
    count: int  # on all ranks
    limit: int  # the most events of one heavy user that are trained on

    @classmethod
    def find(cls, log: Interactions) -> "HeavyUsers":
        ranks = log.ranks
        events = np.bincount(log.user, minlength=len(log.users))
        sample = sample_of(events[events > 0].astype(np.float64), ranks)
        usual = _TIMES_THE_99TH_PERCENTILE * float(np.quantile(sample, 0.99, method="lower"))
        limit = int(max(_FEWEST_EVENTS, usual, _SHARE_OF_THE_LOG * ranks.total(len(log))))
        is_heavy = (events > limit) & (len(sample) >= _FEWEST_USERS)
        return cls(Vocabulary(log.users.ids.filter(is_heavy)), ranks.total(is_heavy.sum()), limit)

    @property
    def warning(self) -> str | None:
        """The job's warning. It names no id, as a job's record outlasts a user's deletion."""
        if not self.count:
            return None
        who = "One user has" if self.count == 1 else f"{self.count:,} users have"
        return (
            f"{who} far more events than the others, as a bot or a shared account would. Only the "
            f"latest {self.limit:,} of such a user's events are trained on. The others count as "
            "seen."
        )

    def capped(self, log: Interactions) -> Interactions:
        """Keep each heavy user's latest `limit` events. Earlier ones only mark items as seen."""
        if not self.count:
            return log
        heavy_events = np.flatnonzero(self._is_heavy_event(log))
        tie_breakers = [log.weight[heavy_events], lots(log.items)[log.item[heavy_events]]]
        moments = [column[heavy_events] for column in reversed(log.moments)]
        latest_first = heavy_events[np.lexsort([*tie_breakers, *moments])][::-1]
        is_surplus = np.zeros(len(log), bool)
        is_surplus[latest_first] = rank_in_group(log.user[latest_first]) >= self.limit
        marks = log.marks
        if is_surplus.any():
            effects = np.full(is_surplus.sum(), Effect.SEEN, np.int8)
            seen = replace(log.select(is_surplus), effect=effects, marks=None, anonymous=None)
            marks = seen if marks is None else marks.plus(seen)
        return replace(log.select(~is_surplus), marks=marks).aligned()

    def left_out(self, log: Interactions) -> Interactions:
        """The log without heavy users, who must not move the split or dominate validation."""
        if not self.count:
            return log
        return log.select(~self._is_heavy_event(log)).aligned()

    def _is_heavy_event(self, log: Interactions) -> Mask:
        return np.asarray((self.ids.rows(log.users) >= 0)[log.user])
