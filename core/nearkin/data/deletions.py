"""The record of deleted users, kept as keyed hashes: an id can be looked up, but not listed.

A version that was trained before a deletion may still hold the user. Serving and training check ids
against this record to leave such users out, so the event log need not keep the ids themselves.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Mask
from nearkin.ranks import Ranks


def keyed_hash(key: str, text: str) -> str:
    content = text.encode(errors="surrogatepass")
    return blake2b(content, key=key.encode(), digest_size=16).hexdigest()


class Deletion(NamedTuple):
    entry: int  # its sequence number in the event log
    digest: str  # the keyed hash of the user's id
    key: str  # a log has one, and more only where a restore has joined two logs' deletions
    time: float  # seconds since 1970


@dataclass(frozen=True)
class Deletions:
    rows: tuple[Deletion, ...] = ()  # in the order of their entries

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, user: object) -> bool:
        return bool(self.rows) and isinstance(user, str) and bool(self.of(user))

    def of(self, user: str) -> list[Deletion]:
        """Every deletion of this user."""
        found = []
        for key in self.keys:
            found += self._by_digest.get(keyed_hash(key, user), [])
        return found

    def last_entry(self, user: str) -> int:
        """The log entry number of this user's latest deletion, or 0."""
        return max((deletion.entry for deletion in self.of(user)), default=0)

    def among(self, users: Iterable[str]) -> Mask:
        return np.fromiter((user in self for user in users), bool)

    def plus(self, later: "Deletions") -> "Deletions":
        return Deletions(self.rows + later.rows) if later else self

    def since(self, entry: int) -> "Deletions":
        first = bisect_right(self.rows, entry, key=lambda deletion: deletion.entry)
        return Deletions(self.rows[first:]) if first else self

    def shared(self, ranks: Ranks) -> "Deletions":
        """Rank 0's deletions, on every rank (process). Only rank 0 reads the event log."""
        rows = ranks.agreed([tuple(deletion) for deletion in self.rows])
        return Deletions(tuple(map(Deletion._make, rows)))

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(deletion.key for deletion in self.rows)

    @cached_property
    def _by_digest(self) -> dict[str, list[Deletion]]:
        by_digest = defaultdict(list)
        for deletion in self.rows:
            by_digest[deletion.digest].append(deletion)
        return dict(by_digest)
