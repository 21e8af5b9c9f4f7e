"""The item vectors of an earlier fit, from which a refit can start.

A method gets them as `Run.earlier`, for a warm start from the version that is being served. Item
vectors are called keys. An encoder makes a user's vector from their history, and a `FoldIn` is the
encoder that pools a vector for each of the history's items.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.vocabulary import Vocabulary
from nearkin.scoring.encoder import Encoder
from nearkin.scoring.fold_in import FoldIn
from nearkin.scoring.match import Match
from nearkin.scoring.quantized import Vectors, blocks_of


@dataclass(frozen=True, eq=False)
class EarlierFit:
    """An earlier fit of the same method, with its items matched by id to the new graph's.

    It holds no user vectors, and copies no item vectors until they are asked for.
    """

    options: Mapping[str, Any]  # as the earlier fit resolved them
    _rows: Rows  # for each item of the new graph, its row in the earlier one, or -1
    _keys: Vectors
    _columns: slice  # of the keys
    _encoders: tuple[Encoder, ...]

    @classmethod
    def of(
        cls, match: Match, options: Mapping[str, Any], before: Vocabulary, now: Vocabulary
    ) -> Self:
        """`before` are the items of the match, and `now` those of the new graph."""
        columns = slice(0, match.keys.shape[1])
        return cls(options, before.rows(now), match.keys, columns, match.encoders)

    def keys(self) -> Floats:
        """The earlier item vectors: (items of the new graph, dim), with zeros for new items."""
        return self._matched(self._keys, self._columns)

    def fold_in_vectors(self) -> Floats | None:
        """Like `keys`, for the `FoldIn` vectors. None unless that was the fit's only encoder."""
        if len(self._encoders) != 1 or not isinstance(self._encoders[0], FoldIn):
            return None
        vectors = self._encoders[0].vectors
        return self._matched(vectors, slice(0, vectors.shape[1]))

    def of_part(self, place: int, parts: int, options: Mapping[str, Any]) -> Self | None:
        """The earlier fit of method number `place` in a blend of `parts` methods.

        None if the methods' columns cannot be told apart.
        """
        if parts == 1:
            return replace(self, options=options)
        if parts != len(self._encoders):
            return None
        encoder = self._encoders[place]
        start = sum(earlier.dim for earlier in self._encoders[:place])
        columns = slice(start, start + encoder.dim)
        return replace(self, options=options, _columns=columns, _encoders=(encoder,))

    def _matched(self, vectors: Vectors, columns: slice) -> Floats:
        matched = np.empty((len(self._rows), columns.stop - columns.start), np.float32)
        for block in blocks_of(*matched.shape):
            matched[block] = vectors[np.maximum(self._rows[block], 0)][:, columns]
        matched[self._rows < 0] = 0
        return matched
