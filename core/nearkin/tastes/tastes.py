"""Each user's taste vector and activity, by which audiences and similar users are ranked.

`Tastes` stores the trained users' profiles, and computes the profile of any other history.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.graph import Graph
from nearkin.data.histories import Histories
from nearkin.data.terms import unit
from nearkin.data.weighting import Scale
from nearkin.scoring.quantized import Int8Matrix
from nearkin.tastes.activity import decayed_counts, fit_decay
from nearkin.tastes.item_vectors import DIM, as_ones, user_blocks

TASTE_WEIGHT = 3.0  # what a cosine of 1 adds to the logarithm of a user's activity
_BUSIEST = 0.999  # no one counts as more active than this quantile, so a bot leads no audience
_LEAST_COUNT = 1e-6  # so that every count has a logarithm
_SAMPLED_USERS = 20_000  # for the mean taste
_UNSCALED = np.ones(DIM, np.float32)  # column scales of 1, so that matrices can be joined


@dataclass(frozen=True, eq=False)
class Profiles:
    """The taste vectors and activity of a batch of users."""

    tastes: Int8Matrix  # (users, DIM), of length 1, or 0 where the log shows no taste
    activity: Floats  # (users,): log(decayed count / its mean) / TASTE_WEIGHT

    @classmethod
    def joined(cls, parts: list["Profiles"]) -> "Profiles":
        codes = np.concatenate([part.tastes.codes for part in parts])
        row_scales = np.concatenate([part.tastes.rows for part in parts])
        activity = np.concatenate([part.activity for part in parts])
        return cls(Int8Matrix(codes, row_scales, _UNSCALED), activity)

    def __len__(self) -> int:
        return len(self.activity)

    def take(self, rows: Rows) -> "Profiles":
        tastes = Int8Matrix(self.tastes.codes[rows], self.tastes.rows[rows], _UNSCALED)
        return Profiles(tastes, self.activity[rows])

    def vectors(self) -> Floats:
        """(users, DIM + 1): the taste and then the activity, as an index holds them."""
        return np.column_stack([self.tastes[:], self.activity])

    def products(self, query: Floats, rows: Rows) -> Floats:
        """The inner products of a (DIM + 1,) query with these rows of `vectors`."""
        by_taste = self.tastes.products(query[:-1], rows)
        return np.asarray(by_taste + query[-1] * self.activity[rows])


NO_PROFILES = Profiles(
    tastes=Int8Matrix.of(np.empty((0, DIM), np.float32), _UNSCALED),
    activity=np.empty(0, np.float32),
)


@dataclass(frozen=True, eq=False)
class Tastes:
    items: Int8Matrix  # (trained items, DIM): their sum over a user's items points to a taste
    decay: Scale
    mean_count: float  # of the trained users' decayed counts
    largest_count: float  # a higher decayed count is cut to this
    users: Profiles = NO_PROFILES  # the trained ones
    centre: Floats = field(default_factory=lambda: np.zeros(DIM, np.float32))  # the mean direction

    @classmethod
    def fit(cls, graph: Graph, histories: Histories, item_vectors: Floats) -> Self:
        end = None if graph.times is None else float(graph.times.max())
        decay = fit_decay(histories, end)
        blocks = [np.arange(block.start, block.stop) for block in user_blocks(graph.matrix)]
        counts = np.concatenate([decayed_counts(graph.pairs.take(rows), decay) for rows in blocks])
        largest = float(np.quantile(counts, _BUSIEST, method="lower"))
        mean = float(np.minimum(counts, largest).mean())

        # Sum the quantized vectors, so that a trained user's profile is what `profiles_of` gives.
        items = Int8Matrix.of(item_vectors, _UNSCALED)
        as_stored = items[:]

        def item_sums(users: Rows) -> Floats:
            return np.asarray(as_ones(graph.matrix[users]) @ as_stored)

        step = len(graph.users) // _SAMPLED_USERS + 1
        sample = np.arange(0, len(graph.users), step)
        centre = unit(item_sums(sample)).mean(axis=0)
        tastes = cls(items, decay, mean, largest, centre=centre)
        profiles = [tastes._profiles(item_sums(rows), counts[rows]) for rows in blocks]
        return replace(tastes, users=Profiles.joined(profiles))

    def profiles_of(self, pairs: Histories) -> Profiles:
        """The profiles of users' distinct items. An untrained item adds only to the activity."""
        trained = pairs.where(pairs.items < len(self.items))
        sums = self.items.summed(trained, np.ones(len(trained.items), np.float32))
        return self._profiles(sums, decayed_counts(pairs, self.decay))

    def _profiles(self, sums: Floats, counts: Floats) -> Profiles:
        """Users' profiles, from the sums of their items' vectors and from their decayed counts."""
        ratios = np.clip(counts, _LEAST_COUNT, self.largest_count) / self.mean_count
        activity = (np.log(ratios) / TASTE_WEIGHT).astype(np.float32)
        # Subtract the mean taste, or the most average users would match every group.
        centred = unit(sums) - self.centre
        have_taste = sums.any(axis=1, keepdims=True)
        tastes = unit(centred) * have_taste
        return Profiles(Int8Matrix.of(tastes, _UNSCALED), activity)
