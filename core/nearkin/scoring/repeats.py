"""A person's own counts of an item."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.data.weighting import DAY
from nearkin.scoring.clue import Clue
from nearkin.scoring.people import People
from nearkin.scoring.pool import Pool, Votes

_FADES = 1.0, 0.85, 0.5, 0.0  # for each step back
_HALF_LIVES = 7 * DAY, 30 * DAY, 120 * DAY


@dataclass(frozen=True, eq=False)
class Repeats(Clue):
    """How often someone has had an item, with older events fading at several rates."""

    kind = "repeats"

    def nominate(self, people: People) -> Votes:
        events = people.histories
        return Votes(events.people, events.items, (1.5 * 0.97**people.ago.steps).astype(np.float32))

    def features(self, pool: Pool) -> Floats:
        events, ago = pool.people.histories, pool.people.ago
        places = pool.places(events.people, events.items)
        found = np.flatnonzero(places >= 0)
        counts = [fade ** ago.steps[found] for fade in _FADES]
        if ago.seconds is not None:
            counts += [np.exp2(-ago.seconds[found] / half_life) for half_life in _HALF_LIVES]
        for code in range(len(events.type_names)):
            counts += [count * np.asarray(events.types == code)[found] for count in counts[:2]]
        return pool.sums(events.people[found], places[found], np.array(counts))
