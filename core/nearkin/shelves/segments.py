"""How the taste of a segment, such as a country, differs from everyone's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from nearkin.arrays import Floats
from nearkin.data.interactions import Interactions
from nearkin.data.vocabulary import Vocabulary
from nearkin.scoring.part import Part, Sizes

_PRIOR = 3  # users' worth of everyone's taste that each item starts with


@dataclass(frozen=True, eq=False)
class Segments(Part):
    kind = "segments"
    names: Vocabulary  # in lower case
    users: sparse.csr_array  # (segments, items); each counts as the root of their events

    @classmethod
    def of(cls, log: Interactions) -> Self:
        assert log.segment is not None
        names, rows = Vocabulary.encode(pc.utf8_lower(log.segment.fill_null("")))
        own, names = names, names.union(*log.ranks.gather(names))
        rows = names.rows(own)[rows]
        members, member = np.unique(rows.astype(np.int64) << 32 | log.user, return_inverse=True)
        had = np.ones(len(log), np.float32), (member, log.item)
        pairs = sparse.csr_array(had, (len(members), len(log.items))).tocoo()
        cells = np.sqrt(pairs.data), (members[pairs.row] >> 32, pairs.col)
        first, *others = log.ranks.gather(sparse.csr_array(cells, (len(names), len(log.items))))
        return cls(names, sum(others, first))

    def checked(self, sizes: Sizes) -> Self:
        return self

    def lifts(self, segment: str, size: int) -> Floats | float:
        """How many times its share each of so many items has there. Few users move it little."""
        name = pc.utf8_lower(pa.scalar(segment.strip().encode(errors="replace"), pa.string()))
        if not name.as_py() or (row := self.names.row(name.as_py())) is None:
            return 1.0
        own = self.users[[row]].toarray()[0]
        lifts = (own + _PRIOR) / (own.sum() * self._shares + _PRIOR)
        return np.pad(lifts, (0, size - len(lifts)), constant_values=1)

    @cached_property
    def _shares(self) -> Floats:
        return np.asarray(self.users.sum(axis=0) / self.users.sum())
