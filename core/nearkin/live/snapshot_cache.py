"""Caches what requests work out from the items, until the items change.

An example is the mask of the items that meet a boost's filter. `Items` is immutable, and each
change makes a new snapshot, so an answer never goes stale.
"""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from nearkin.live.items import Items

T = TypeVar("T")


class SnapshotCache:
    """Holds answers for each snapshot of the items, and drops them together with the snapshot.

    A snapshot that has `most` answers starts afresh, so ever new keys cannot fill the memory.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._answers: WeakKeyDictionary[Items, dict[Hashable, Any]] = WeakKeyDictionary()

    def get(self, items: Items, key: Hashable, compute: Callable[[], T]) -> T:
        try:
            answer: T = self._answers[items][key]
        except KeyError:
            pass
        else:
            return answer
        answer = compute()
        answers = self._answers.setdefault(items, {})
        if len(answers) >= self._most:
            answers.clear()
        answers[key] = answer
        return answer
