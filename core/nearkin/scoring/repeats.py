"""A person's own counts of an item."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.weighting import DAY
from nearkin.scoring.part import BreachError, Sizes
from nearkin.scoring.people import People
from nearkin.scoring.pool import Pool
from nearkin.scoring.recency import Recency
from nearkin.scoring.signal import Signal

_FADES = 1.0, 0.85, 0.5, 0.0  # for each step back
_HALF_LIVES = 7 * DAY, 30 * DAY, 120 * DAY


@dataclass(frozen=True, eq=False)
class Repeats(Signal):
    """How often someone has had an item, with older events fading at several rates."""

    kind = "repeats"
    pull = 3.0
    items: int

    def checked(self, sizes: Sizes) -> Self:
        if self.items != sizes.items:
            raise BreachError(f"repeats of {self.items} items, where {sizes.items} are needed")
        return self

    def scores(self, people: People) -> Floats:
        events = people.histories
        return np.asarray(np.sqrt(events.matrix(_worth(people), self.items).toarray()))

    def features(self, pool: Pool) -> Floats:
        events, ago = pool.people.histories, Recency(pool.people.histories)
        places = pool.places(events.people, events.items)
        found = np.flatnonzero(places >= 0)
        counts = [fade ** ago.steps[found] for fade in _FADES]
        if ago.seconds is not None:
            counts += [np.exp2(-ago.seconds[found] / half_life) for half_life in _HALF_LIVES]
        return pool.sums(events.people[found], places[found], np.array(counts))

    def shares(self, person: People, events: Rows, items: Rows) -> Floats:
        own = person.histories.summed.items[events]
        return np.asarray((own[:, None] == items) * self.scores(person)[0, items])


def _worth(people: People) -> Floats:
    return np.asarray(0.97 ** Recency(people.histories).steps, np.float32)
